cmake_minimum_required(VERSION 3.19)
project(hh VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "A room where people and AI agents share a chat and a sandboxed terminal")

option(HH_WERROR "Treat warnings as errors" OFF)
option(HH_SANITIZE "Build hh with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -fstack-protector-strong $<$<BOOL:${HH_WERROR}>:-Werror>)

find_package(PkgConfig REQUIRED)
# The versions are Debian 12's, the oldest that hh is tested with.
pkg_check_modules(DEPS IMPORTED_TARGET lua5.4 lua5.4-luv>=1.44 libuv>=1.44 libssh>=0.10 libutf8proc>=2.6
                  libcrypto>=3.0 tomlplusplus>=3.3)
if(NOT DEPS_FOUND)
  message(FATAL_ERROR "A library, named above, is missing or too old. hh builds on Debian 12, Ubuntu 24.04 "
                      "and their later releases, where tools/bootstrap.sh installs what it needs.")
endif()

file(GLOB HH_SOURCES CONFIGURE_DEPENDS csrc/*.c csrc/*.cpp csrc/frame/*.c csrc/term/*.c csrc/ssh/*.c)
add_executable(hh ${HH_SOURCES})
target_compile_definitions(hh PRIVATE HH_VERSION="${PROJECT_VERSION}")
target_include_directories(hh PRIVATE csrc)
target_link_libraries(hh PRIVATE PkgConfig::DEPS wslay util m)
if(HH_SANITIZE)
  target_compile_options(hh PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all
                                    -fno-omit-frame-pointer)
  target_link_options(hh PRIVATE -fsanitize=address,undefined)
elseif(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # The terminal's parser calls into other files for every word. Inlining those gains a sixth.
  target_compile_options(hh PRIVATE -flto)
  target_link_options(hh PRIVATE -flto=auto)
endif()

# hh finds its Lua and config through this link, or in ../share/hh once installed.
file(CREATE_LINK ${CMAKE_SOURCE_DIR} ${CMAKE_BINARY_DIR}/hh-root SYMBOLIC)

# The helper runs in any image, so it is static. It is stripped so that equal sources give equal
# bytes, which are part of a prepared image's name.
file(GLOB HELPER_SOURCES CONFIGURE_DEPENDS csrc/helper/*.c)
add_executable(hh-helper ${HELPER_SOURCES})
target_include_directories(hh-helper PRIVATE csrc)
target_compile_options(hh-helper PRIVATE -O2)
target_link_options(hh-helper PRIVATE -static -s -Wl,--build-id=none)
add_dependencies(hh hh-helper)

include(tools/package/install.cmake)
include(spec/fuzz/targets.cmake)
