/* Gets a word in while a coroutine runs without yielding, which the event loop cannot. It counts
 * CPU time, so an idle process is never woken. */
#include "hh.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#define HANDLER "hh.watchdog"
#define TICK_MICROSECONDS 100000

static lua_State *volatile running;
static volatile sig_atomic_t ticks, caught;
static pthread_t lua_thread;
static struct sigaction chained[NSIG];

static void call_handler(lua_State *L, lua_Debug *where) {
  (void)where;
  lua_sethook(L, NULL, 0, 0);
  lua_getfield(L, LUA_REGISTRYINDEX, HANDLER);
  lua_call(L, 0, 0);
}

static void on_signal(int number) {
  int saved = errno;
  if (!pthread_equal(pthread_self(), lua_thread)) {
    if (number != SIGVTALRM) pthread_kill(lua_thread, number);
  } else {
    if (number == SIGVTALRM) {
      ticks++;
    } else if (number == SIGALRM) {
      if (running) alarm(1);
    } else {
      caught = number;
      chained[number].sa_handler(number);
      alarm(1); /* Lua may begin a blocking read before the event loop hears of the signal */
    }
    /* Lua permits this one call in a signal handler. A hook that Lua code has set is left alone. */
    if (running && !lua_gethook(running)) lua_sethook(running, call_handler, LUA_MASKCOUNT, 1);
  }
  errno = saved;
}

/* coroutine.resume, noting which coroutine runs. */
static int resume(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTHREAD);
  lua_State *outer = running;
  if (!outer) ticks = 0;
  running = lua_tothread(L, 1);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
  running = outer;
  return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int start(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, HANDLER);
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  struct itimerval timer = {{0, TICK_MICROSECONDS}, {0, TICK_MICROSECONDS}};
  sigaction(SIGVTALRM, &action, NULL);
  setitimer(ITIMER_VIRTUAL, &timer, NULL);
  return 0;
}

static int catch_signal(lua_State *L) {
  lua_Integer number = luaL_checkinteger(L, 1);
  struct sigaction old,
      action = {.sa_handler = on_signal}; /* no SA_RESTART: it ends a blocked read */
  luaL_argcheck(L,
                number > 0 && number < NSIG && sigaction((int)number, NULL, &old) == 0 &&
                    old.sa_handler != SIG_DFL && old.sa_handler != SIG_IGN &&
                    old.sa_handler != on_signal,
                1, "needs a signal that the event loop handles");
  chained[number] = old;
  sigfillset(&action.sa_mask);
  sigaction((int)number, &action, NULL);
  sigaction(SIGALRM, &action, NULL);
  return 0;
}

static int held(lua_State *L) {
  lua_pushnumber(L, ticks * (TICK_MICROSECONDS / 1e6));
  if (!caught) return 1;
  lua_pushinteger(L, caught);
  return 2;
}

int luaopen_hh_core_watchdog(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"start", start}, {"catch", catch_signal}, {"held", held}, {NULL, NULL}};
  lua_thread = pthread_self();
  luaL_newlib(L, functions);
  lua_getglobal(L, "coroutine");
  lua_getfield(L, -1, "resume");
  lua_pushcclosure(L, resume, 1);
  lua_setfield(L, -3, "resume");
  lua_pop(L, 1);
  return 1;
}
