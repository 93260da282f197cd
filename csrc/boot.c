/* Starts Lua, offers it the primitives, and hands over to lua/hh/boot.lua. */
#include "hh.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <lualib.h>
#include <luv/luv.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const luaL_Reg primitives[] = {
    {"luv", luaopen_luv},
    {"hh.core.frame", luaopen_hh_core_frame},
    {"hh.core.pty", luaopen_hh_core_pty},
    {"hh.core.ssh", luaopen_hh_core_ssh},
    {"hh.core.sys", luaopen_hh_core_sys},
    {"hh.core.term", luaopen_hh_core_term},
    {"hh.core.throttle", luaopen_hh_core_throttle},
    {"hh.core.toml", luaopen_hh_core_toml},
    {"hh.core.watchdog", luaopen_hh_core_watchdog},
    {"hh.core.websocket", luaopen_hh_core_websocket},
    {NULL, NULL},
};

/* Pushes the folder that holds lua/ and config/. It is found from the program's own place, so a
 * checkout or an installed tree can be moved. */
static const char *push_root(lua_State *L) {
  static const char *const places[] = {"hh-root", "../share/hh"};
  char program[PATH_MAX], root[PATH_MAX];
  if (!realpath("/proc/self/exe", program)) luaL_error(L, "/proc/self/exe: %s", strerror(errno));
  *strrchr(program, '/') = '\0';
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    const char *found = realpath(lua_pushfstring(L, "%s/%s", program, places[i]), root);
    lua_pop(L, 1);
    if (found) return lua_pushstring(L, root);
  }
  luaL_error(L, "cannot find hh's Lua files from %s; build or install hh again", program);
  return NULL;
}

static int boot(lua_State *L) {
  char **argv = lua_touserdata(L, 1);
  luaL_openlibs(L);
  luv_set_callback(L, hh_callback);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  luaL_setfuncs(L, primitives, 0);

  const char *root = push_root(L);
  if (luaL_loadfile(L, lua_pushfstring(L, "%s/lua/hh/boot.lua", root)) != LUA_OK) lua_error(L);
  lua_pushstring(L, root);
  lua_newtable(L);
  for (int i = 1; argv[i]; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i);
  }
  lua_call(L, 2, 1);
  return 1;
}

/* Each ssh guest takes three descriptors, so the usual 1,024 would not hold a class. */
static void allow_more_files(void) {
  enum { WANTED = 16384 };
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur >= WANTED) return;
  files.rlim_cur = files.rlim_max < WANTED ? files.rlim_max : WANTED;
  setrlimit(RLIMIT_NOFILE, &files);
}

int main(int argc, char **argv) {
  (void)argc;
  /* A closed standard descriptor would be taken by the first socket. */
  for (int fd = 0; fd <= STDERR_FILENO; fd++)
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return EXIT_FAILURE;
  allow_more_files();
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
#ifdef M_MXFAST
  /* Or glibc puts off joining the small blocks that Lua's collector frees, and then joins a million
   * of them in one call of malloc, which holds up every keystroke. */
  mallopt(M_MXFAST, 0);
#endif

  lua_State *L = luaL_newstate();
  if (!L) return EXIT_FAILURE;
  lua_pushcfunction(L, boot);
  lua_pushlightuserdata(L, argv);
  int status = hh_callback(L, 1, 1, 0) < 0 ? EXIT_FAILURE : (int)lua_tointeger(L, -1);
  lua_close(L);
  return status;
}
