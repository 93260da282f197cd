# `cmake --install` and the .deb. hh finds its files from its own place, so the layout under the
# prefix is fixed, and an installed tree can be moved.
set(HH_MANUAL ${CMAKE_BINARY_DIR}/manual)
file(GLOB HH_COMMAND_LINE CONFIGURE_DEPENDS lua/hh/cli.lua lua/hh/cli/*.lua)
add_custom_command(
  OUTPUT ${HH_MANUAL}/man/man1/hh.1
  COMMAND hh run ${CMAKE_CURRENT_LIST_DIR}/manual.lua ${HH_MANUAL}
  DEPENDS hh ${CMAKE_CURRENT_LIST_DIR}/manual.lua ${HH_COMMAND_LINE}
  COMMENT "Writing the man page and shell completions")
add_custom_target(manual ALL DEPENDS ${HH_MANUAL}/man/man1/hh.1)

set(HH_COMPILER ${CMAKE_CURRENT_LIST_DIR}/compile.lua)
add_custom_target(compile ALL COMMAND hh run --builtin ${HH_COMPILER} ${CMAKE_BINARY_DIR}/compiled
                  COMMENT "Compiling hh's Lua")

set(HH_EXECUTABLE OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(TARGETS hh DESTINATION bin)
install(TARGETS hh-helper DESTINATION libexec/hh)
install(DIRECTORY lua DESTINATION share/hh)
install(CODE "set(compile \"$<TARGET_FILE:hh>\" run --builtin \"${HH_COMPILER}\")")
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" REALPATH)
  execute_process(COMMAND ${compile} "$ENV{DESTDIR}${prefix}/libexec/hh/compiled" "${prefix}/share/hh"
                  COMMAND_ERROR_IS_FATAL ANY)]])
install(DIRECTORY web DESTINATION share/hh)
# tools/package/deb puts the page's packages there. Without them, hh fetches them when the door first opens.
install(DIRECTORY ${CMAKE_BINARY_DIR}/web/npm DESTINATION share/hh/web OPTIONAL)
install(DIRECTORY config DESTINATION share/hh REGEX "/config/scripts/[^/]+$" PERMISSIONS ${HH_EXECUTABLE})
install(DIRECTORY ${HH_MANUAL}/ DESTINATION share)
install(DIRECTORY docs/ DESTINATION share/doc/hh)
install(FILES LICENSE DESTINATION share/doc/hh RENAME copyright)
# The scripts that users and hh itself run. The rest of tools/ is for working on hh.
install(DIRECTORY tools DESTINATION share/hh FILE_PERMISSIONS ${HH_EXECUTABLE}
        FILES_MATCHING REGEX "/tools/([^/]+\\.sh|askpass)$"
        REGEX "/tools/(bootstrap\\.sh|fetch-model\\.sh|benchmark|web|packages?)$" EXCLUDE)
install(FILES tools/packages/ollama tools/packages/podman tools/packages/podman-systemd
        DESTINATION share/hh/tools/packages)

function(hh_package_list variable list)
  file(STRINGS tools/packages/${list} packages REGEX "^[a-z]")
  list(TRANSFORM packages REPLACE " *#.*" "")
  list(JOIN packages ", " packages)
  set(${variable} ${packages} PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/packages/${list})
endfunction()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The hh developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Guests join with stock ssh. The owner decides, person by person, who may drive.\n\
A granted agent runs Goose inside the sandbox, and an ungranted one can only advise.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
hh_package_list(CPACK_DEBIAN_PACKAGE_DEPENDS run)
hh_package_list(CPACK_DEBIAN_PACKAGE_RECOMMENDS podman)
include(CPack)
