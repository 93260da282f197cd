/* cjson parses, and this file mends what it gets wrong: broken UTF-8 and lone surrogates on the
 * way in; integers, nulls and empty objects in the result. It writes JSON itself, since cjson
 * cannot mark an empty list and keeps only 14 digits. */
#include "json.h"

#include <ctype.h>
#include <float.h>
#include <lauxlib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define OBJECT "hh.json.object"
#define PARSER "hh.json.parser"
#define MAX_DEPTH 100
#define REPLACEMENT "\xef\xbf\xbd"
/* cjson makes the same of {} and [], so {} gets this field, whose key no valid UTF-8 can be. */
#define FILLER_KEY "\xff"
#define FILLER "\"" FILLER_KEY "\":0"

/* Passes one character, and gives its bytes: those of U+FFFD for a broken one. */
static const char *take_character(const char **at, const char *end, size_t *size) {
  const char *start = *at;
  utf8proc_int32_t c;
  utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)start, end - start, &c);
  *at += length < 0 ? 1 : length;
  *size = length < 0 ? sizeof REPLACEMENT - 1 : (size_t)length;
  return length < 0 ? REPLACEMENT : start;
}

/* Whether a \uD??? escape starts here, with one of `digits` after the D. */
static int surrogate(const char *at, const char *end, const char *digits) {
  return end - at >= 6 && at[0] == '\\' && at[1] == 'u' && (at[2] | 0x20) == 'd' && at[3] &&
         strchr(digits, at[3]) && isxdigit((unsigned char)at[4]) && isxdigit((unsigned char)at[5]);
}

static bool empty_object(const char *at, const char *end) {
  if (*at++ != '{') return false;
  while (at < end && isspace((unsigned char)*at)) at++;
  return at < end && *at == '}';
}

static void push_mended(lua_State *L, const char *at, const char *end) {
  bool quoted = false;
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  while (at < end) {
    const char *run = at;
    while (at < end && *at != '\\' && !(*at & 0x80) && (quoted || !empty_object(at, end)))
      quoted ^= *at++ == '"';
    luaL_addlstring(&out, run, (size_t)(at - run));
    if (at == end) break;
    if (*at == '{') {
      luaL_addstring(&out, "{" FILLER);
      at++;
    } else if (surrogate(at, end, "89abAB") && surrogate(at + 6, end, "cdefCDEF")) {
      luaL_addlstring(&out, at, 12);
      at += 12;
    } else if (surrogate(at, end, "89abcdefABCDEF")) {
      luaL_addstring(&out, REPLACEMENT);
      at += 6;
    } else {
      if (*at == '\\' && at + 1 < end) luaL_addchar(&out, *at++);
      size_t size;
      const char *character = take_character(&at, end, &size);
      luaL_addlstring(&out, character, size);
    }
  }
  luaL_pushresult(&out);
}

/* Replaces the value on top: whole numbers become integers, and objects are marked. A number that
 * overflowed becomes the largest there is, so that whatever was decoded can be encoded. */
static void settle(lua_State *L, bool keep_null) {
  luaL_checkstack(L, 4, NULL);
  int type = lua_type(L, -1);
  if (type == LUA_TLIGHTUSERDATA && !keep_null) {
    lua_pop(L, 1);
    lua_pushnil(L);
  } else if (type == LUA_TNUMBER) {
    double number = lua_tonumber(L, -1);
    lua_pop(L, 1);
    if (fabs(number) <= 0x1p53 && number == floor(number))
      lua_pushinteger(L, (lua_Integer)number);
    else
      lua_pushnumber(L, isinf(number) ? copysign(DBL_MAX, number) : number);
  } else if (type == LUA_TTABLE) {
    bool is_object = false;
    for (lua_pushnil(L); lua_next(L, -2);) {
      is_object = lua_type(L, -2) == LUA_TSTRING;
      settle(L, keep_null);
      if (is_object && *lua_tostring(L, -2) == *FILLER_KEY) {
        lua_pop(L, 1);
        lua_pushnil(L);
      }
      lua_pushvalue(L, -2);
      lua_insert(L, -2);
      lua_rawset(L, -4);
    }
    if (is_object) luaL_setmetatable(L, OBJECT);
  }
}

/* Replaces cjson's message on top, which counts bytes of the mended text, by one with a line. */
static void locate(lua_State *L, const char *mended) {
  static const char words[] = " at character ";
  const char *message = lua_tostring(L, -1), *place = strstr(message, words);
  if (!place) return;
  long offset = strtol(place + sizeof words - 1, NULL, 10);
  int line = 1, column = 1;
  for (const char *at = mended; *at && at - mended < offset - 1; at++) {
    line += *at == '\n';
    column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
    if (*at == *FILLER_KEY) column -= (int)strlen(FILLER);
  }
  lua_pushlstring(L, message, (size_t)(place - message));
  lua_pushfstring(L, " at line %d, column %d", line, column);
  lua_concat(L, 2);
  lua_remove(L, -2);
}

int json_push_decoded(lua_State *L, const char *text, size_t size, bool keep_null) {
  if (memchr(text, '\0', size)) { /* cjson would take it for the end */
    lua_pushnil(L);
    lua_pushliteral(L, "a NUL byte");
    return 2;
  }
  push_mended(L, text, text + size);
  lua_getfield(L, LUA_REGISTRYINDEX, PARSER);
  lua_pushvalue(L, -2);
  if (lua_pcall(L, 1, 1, 0) == LUA_OK) {
    lua_remove(L, -2);
    settle(L, keep_null);
    return 1;
  }
  locate(L, lua_tostring(L, -2));
  lua_pushnil(L);
  lua_replace(L, -3);
  return 2;
}

/* What the encoder has written. A luaL_Buffer would not let it keep using the stack. Once the bytes
 * outgrow their first place, they are a userdata at stack index 2, which an error leaves to Lua. */
typedef struct {
  lua_State *L;
  char *bytes;
  size_t size, room;
} Output;

static void add_bytes(Output *out, const char *bytes, size_t size) {
  if (size > out->room - out->size) {
    out->room = 2 * out->room + size;
    out->bytes = memcpy(lua_newuserdatauv(out->L, out->room, 0), out->bytes, out->size);
    lua_replace(out->L, 2);
  }
  memcpy(out->bytes + out->size, bytes, size);
  out->size += size;
}

static void add(Output *out, const char *piece) {
  add_bytes(out, piece, strlen(piece));
}

static void add_string(Output *out, int index) {
  size_t size;
  const char *at = lua_tolstring(out->L, index, &size), *end = at + size;
  add(out, "\"");
  while (at < end) {
    const char *run = at;
    while (at < end && (signed char)*at >= 0x20 && *at != '"' && *at != '\\' && *at != 0x7f) at++;
    add_bytes(out, run, (size_t)(at - run));
    if (at == end) break;
    if (*at & 0x80) {
      const char *character = take_character(&at, end, &size);
      add_bytes(out, character, size);
      continue;
    }
    static const char plain[] = "\"\\\n\t\r", letters[] = "\"\\ntr";
    const char *known = memchr(plain, *at, sizeof plain - 1);
    char escape[16];
    snprintf(escape, sizeof escape, known ? "\\%c" : "\\u%04x",
             known ? letters[known - plain] : *at);
    add(out, escape);
    at++;
  }
  add(out, "\"");
}

static void add_number(Output *out) {
  lua_State *L = out->L;
  char digits[40];
  double number = lua_tonumber(L, -1);
  if (!isfinite(number)) luaL_error(L, "JSON has no infinity or NaN");
  if (lua_isinteger(L, -1)) {
    snprintf(digits, sizeof digits, LUA_INTEGER_FMT, lua_tointeger(L, -1));
  } else {
    snprintf(digits, sizeof digits, "%.15g", number);
    if (strtod(digits, NULL) != number) snprintf(digits, sizeof digits, "%.17g", number);
  }
  add(out, digits);
}

static void add_value(Output *out, int depth);

/* A table is an object if it has a string key or is empty and marked as one. */
static void add_table(Output *out, int depth) {
  lua_State *L = out->L;
  int table = lua_gettop(L), fields = 0;
  if (depth > MAX_DEPTH) luaL_error(L, "a table is nested too deep for JSON, or holds itself");
  luaL_checkstack(L, 8, NULL);
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING) continue;
    add(out, fields++ ? "," : "{");
    add_string(out, -2);
    add(out, ":");
    add_value(out, depth + 1);
  }
  if (fields) {
    add(out, "}");
    return;
  }
  lua_Unsigned count = lua_rawlen(L, table);
  bool marked = count == 0 && luaL_getmetafield(L, table, "__object") != LUA_TNIL;
  add(out, marked ? "{" : "[");
  lua_settop(L, table);
  for (lua_Unsigned i = 1; i <= count; i++) {
    if (i > 1) add(out, ",");
    lua_rawgeti(L, table, (lua_Integer)i);
    add_value(out, depth + 1);
    lua_pop(L, 1);
  }
  add(out, marked ? "}" : "]");
}

static void add_value(Output *out, int depth) {
  lua_State *L = out->L;
  switch (lua_type(L, -1)) {
  case LUA_TLIGHTUSERDATA: /* cjson's null, and ours */
  case LUA_TNIL: add(out, "null"); break;
  case LUA_TBOOLEAN: add(out, lua_toboolean(L, -1) ? "true" : "false"); break;
  case LUA_TNUMBER: add_number(out); break;
  case LUA_TSTRING: add_string(out, -1); break;
  case LUA_TTABLE: add_table(out, depth); break;
  default: luaL_error(L, "JSON cannot hold a %s", luaL_typename(L, -1));
  }
}

int json_encode(lua_State *L) {
  char first[1024];
  Output out = {.L = L, .bytes = first, .room = sizeof first};
  lua_settop(L, 2);
  lua_pushvalue(L, 1);
  add_value(&out, 0);
  lua_pushlstring(L, out.bytes, out.size);
  return 1;
}

int json_object(lua_State *L) {
  lua_newtable(L);
  luaL_setmetatable(L, OBJECT);
  return 1;
}

static void configure(lua_State *L, const char *setting) {
  lua_getfield(L, -2, setting);
  lua_insert(L, -2);
  lua_call(L, 1, 0);
}

void json_open(lua_State *L) {
  int top = lua_gettop(L);
  luaL_newmetatable(L, OBJECT);
  lua_pushboolean(L, 1);
  lua_setfield(L, -2, "__object");

  lua_getglobal(L, "require");
  lua_pushliteral(L, "cjson");
  lua_call(L, 1, 1);
  lua_getfield(L, -1, "new"); /* a parser of our own, so that scripts keep cjson's defaults */
  lua_call(L, 0, 1);
  lua_pushinteger(L, MAX_DEPTH);
  configure(L, "decode_max_depth");
  lua_pushboolean(L, 0);
  configure(L, "decode_invalid_numbers");
  lua_getfield(L, -1, "decode");
  lua_setfield(L, LUA_REGISTRYINDEX, PARSER);
  lua_settop(L, top);
}
