/* The few system and library calls that luv lacks. */
#include "hh.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <utf8proc.h>

static int on_error(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, HH_ERROR_HANDLER);
  return 0;
}

static int try_lock(lua_State *L) {
  if (flock((int)luaL_checkinteger(L, 1), LOCK_EX | LOCK_NB) < 0) return hh_fail(L, "lock", errno);
  lua_pushboolean(L, 1);
  return 1;
}

static int duplicate(lua_State *L) {
  int from = (int)luaL_checkinteger(L, 1), onto = (int)luaL_optinteger(L, 2, -1);
  int fd = onto < 0 ? fcntl(from, F_DUPFD_CLOEXEC, 0) : dup2(from, onto);
  if (fd < 0) return hh_fail(L, "dup", errno);
  lua_pushinteger(L, fd);
  return 1;
}

static int new_session(lua_State *L) {
  if (setsid() < 0) return hh_fail(L, "setsid", errno);
  lua_pushboolean(L, 1);
  return 1;
}

static const unsigned char *check_bytes(lua_State *L, int index, size_t *size) {
  const char *bytes = luaL_checklstring(L, index, size);
  luaL_argcheck(L, *size < INT_MAX / 2, index, "too long");
  return (const unsigned char *)bytes;
}

static int base64(lua_State *L) {
  size_t size;
  const unsigned char *bytes = check_bytes(L, 1, &size);
  luaL_Buffer text;
  unsigned char *out = (unsigned char *)luaL_buffinitsize(L, &text, size / 3 * 4 + 5);
  luaL_pushresultsize(&text, (size_t)EVP_EncodeBlock(out, bytes, (int)size));
  return 1;
}

static int unbase64(lua_State *L) {
  size_t size;
  const unsigned char *text = check_bytes(L, 1, &size);
  luaL_Buffer bytes;
  int count = EVP_DecodeBlock((unsigned char *)luaL_buffinitsize(L, &bytes, size), text, (int)size);
  /* EVP_DecodeBlock counts the padding as data. */
  while (size > 0 && text[size - 1] <= ' ') size--;
  for (size_t i = 1; i <= 2 && i <= size && text[size - i] == '='; i++) count--;
  if (count < 0) return 0;
  luaL_pushresultsize(&bytes, (size_t)count);
  return 1;
}

static int sha256(lua_State *L) {
  size_t size;
  const unsigned char *bytes = check_bytes(L, 1, &size);
  unsigned char digest[SHA256_DIGEST_LENGTH];
  lua_pushlstring(L, (const char *)SHA256(bytes, size, digest), sizeof digest);
  return 1;
}

static int same_secret(lua_State *L) {
  size_t a_size, b_size;
  const char *a = luaL_checklstring(L, 1, &a_size), *b = luaL_checklstring(L, 2, &b_size);
  lua_pushboolean(L, a_size == b_size && CRYPTO_memcmp(a, b, a_size) == 0);
  return 1;
}

static int fold(lua_State *L) {
  size_t size;
  const unsigned char *text = check_bytes(L, 1, &size);
  utf8proc_uint8_t *folded;
  utf8proc_ssize_t length = utf8proc_map(text, (utf8proc_ssize_t)size, &folded,
                                         UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD |
                                             UTF8PROC_STRIPMARK | UTF8PROC_IGNORE);
  if (length < 0) return 0;
  lua_pushlstring(L, (const char *)folded, (size_t)length);
  free(folded);
  return 1;
}

static int category(lua_State *L) {
  lua_pushstring(L, utf8proc_category_string((utf8proc_int32_t)luaL_checkinteger(L, 1)));
  return 1;
}

static int parse_ip(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  struct in6_addr bytes;
  int family = strchr(text, ':') ? AF_INET6 : AF_INET;
  if (strlen(text) != size || inet_pton(family, text, &bytes) != 1) return 0;
  lua_pushlstring(L, (const char *)&bytes, family == AF_INET6 ? 16 : 4);
  return 1;
}

static int format_ip(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  char text[INET6_ADDRSTRLEN];
  luaL_argcheck(L, size == 4 || size == 16, 1, "an address has 4 or 16 bytes");
  lua_pushstring(L, inet_ntop(size == 16 ? AF_INET6 : AF_INET, bytes, text, sizeof text));
  return 1;
}

int luaopen_hh_core_sys(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"on_error", on_error}, {"try_lock", try_lock},
      {"base64", base64},     {"unbase64", unbase64},
      {"sha256", sha256},     {"same_secret", same_secret},
      {"fold", fold},         {"category", category},
      {"dup", duplicate},     {"new_session", new_session},
      {"parse_ip", parse_ip}, {"format_ip", format_ip},
      {NULL, NULL},
  };
  luaL_newlib(L, functions);
  lua_pushliteral(L, HH_VERSION);
  lua_setfield(L, -2, "version");
  return 1;
}
