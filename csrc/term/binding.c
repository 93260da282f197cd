/* hh.core.term: the screen, the painter and the key decoder for Lua, which counts from 1. */
#include "canvas.h"
#include "hh.h"
#include "keys.h"
#include "painter.h"
#include "parser.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define SCREEN "hh.screen"
#define PAINTER "hh.painter"

static void **push_box(lua_State *L, const char *type) {
  void **box = lua_newuserdatauv(L, sizeof *box, 0);
  *box = NULL;
  luaL_setmetatable(L, type);
  return box;
}

static void *check_box(lua_State *L, int index, const char *type) {
  void **box = luaL_checkudata(L, index, type);
  luaL_argcheck(L, *box, index, "closed");
  return *box;
}

static void *empty_box(lua_State *L, const char *type) {
  void **box = luaL_checkudata(L, 1, type), *content = *box;
  *box = NULL;
  return content;
}

/* Small enough that sums of a few cannot overflow. */
static int check_int(lua_State *L, int index) {
  enum { LIMIT = 1 << 28 };
  lua_Integer value = luaL_checkinteger(L, index);
  if (value < -LIMIT) return -LIMIT;
  return value > LIMIT ? LIMIT : (int)value;
}

static int push_pair(lua_State *L, lua_Integer first, lua_Integer second) {
  lua_pushinteger(L, first);
  lua_pushinteger(L, second);
  return 2;
}

static int new_screen(lua_State *L) {
  int rows = check_int(L, 1), cols = check_int(L, 2), scrollback = luaL_opt(L, check_int, 3, 0);
  *push_box(L, SCREEN) = screen_new(rows, cols, scrollback);
  return 1;
}

static int close_screen(lua_State *L) {
  screen_free(empty_box(L, SCREEN));
  return 0;
}

static int feed(lua_State *L) {
  Screen *s = check_box(L, 1, SCREEN);
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  parser_feed(s, bytes, size);
  if (s->reply_size)
    lua_pushlstring(L, s->reply, s->reply_size);
  else
    lua_pushnil(L);
  if (!s->copied.size) return 1;
  lua_pushstring(L, strchr(strchr(s->copied.bytes, ';') + 1, ';') + 1);
  lua_pushboolean(L, s->copied.cut);
  string_clear(&s->copied);
  return 3;
}

static int copy(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  *push_box(L, SCREEN) = screen_copy(s);
  return 1;
}

static int set_colours(lua_State *L) {
  Screen *s = check_box(L, 1, SCREEN);
  s->foreground = (uint32_t)check_int(L, 2) & 0xffffff;
  s->background = (uint32_t)check_int(L, 3) & 0xffffff;
  return 0;
}

static int resize(lua_State *L) {
  screen_resize(check_box(L, 1, SCREEN), check_int(L, 2), check_int(L, 3));
  return 0;
}

static int reset(lua_State *L) {
  screen_reset(check_box(L, 1, SCREEN));
  return 0;
}

static int get_size(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  return push_pair(L, s->rows, s->cols);
}

static int get_cursor(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  push_pair(L, s->cursor.y + 1, clamp(s->cursor.x + 1, 1, s->cols));
  lua_pushboolean(L, s->modes.cursor);
  return 3;
}

static int get_scrollback(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  return push_pair(L, s->history.count, s->scrolled);
}

static int get_page(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  lua_pushinteger(L, s->page);
  return 1;
}

static void add_cells(luaL_Buffer *out, const Line *line, int count) {
  for (int x = 0; x < count; x++) {
    size_t size = cell_utf8(line_at(line, x), luaL_prepbuffsize(out, CELL_BYTES));
    luaL_addsize(out, size);
  }
}

static int trimmed(const Screen *s, const Line *line) {
  int used = line->rest.text == ' ' ? line->length : s->cols;
  while (used > 0 && line_at(line, used - 1).text == ' ') used--;
  return used;
}

static int get_line(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  int y = check_int(L, 2) - 1;
  luaL_argcheck(L, y >= -s->history.count && y < s->rows, 2, "outside");
  const Line *line = screen_line(s, y);
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  add_cells(&out, line, line->wrapped ? line->length : trimmed(s, line));
  luaL_pushresult(&out);
  lua_pushboolean(L, line->wrapped);
  return 2;
}

static int get_text(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  int first = lua_toboolean(L, 2) ? -s->history.count : 0;
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  for (int y = first; y < s->rows; y++) {
    const Line *line = screen_line(s, y);
    if (y > first) luaL_addchar(&out, '\n');
    add_cells(&out, line, trimmed(s, line));
  }
  luaL_pushresult(&out);
  return 1;
}

static int get_cell(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  int y = check_int(L, 2) - 1, x = check_int(L, 3) - 1;
  luaL_argcheck(L, y >= -s->history.count && y < s->rows && x >= 0 && x < s->cols, 2, "outside");
  Cell cell = line_at(screen_line(s, y), x);
  char text[CELL_BYTES];
  lua_pushlstring(L, text, cell_utf8(cell, text));
  lua_pushinteger(L, (lua_Integer)cell.style);
  return 2;
}

static void set_flag(lua_State *L, const char *name, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, name);
}

static int get_modes(lua_State *L) {
  const Screen *s = check_box(L, 1, SCREEN);
  lua_createtable(L, 0, 12);
  set_flag(L, "kitty_keys", s->kitty_keys[s->alternate] & 1);
  lua_pushinteger(L, s->other_keys);
  lua_setfield(L, -2, "other_keys");
  set_flag(L, "busy", s->busy);
  set_flag(L, "jobs", s->jobs);
  set_flag(L, "alternate", s->alternate);
  set_flag(L, "cursor", s->modes.cursor);
  set_flag(L, "application_cursor", s->modes.application_cursor);
  set_flag(L, "application_keypad", s->modes.application_keypad);
  set_flag(L, "paste", s->modes.paste);
  set_flag(L, "focus", s->modes.focus);
  set_flag(L, "sgr_mouse", s->modes.sgr_mouse);
  push_pair(L, s->modes.mouse, s->modes.shape);
  lua_setfield(L, -3, "shape");
  lua_setfield(L, -2, "mouse");
  return 1;
}

static int put(lua_State *L) {
  Screen *s = check_box(L, 1, SCREEN);
  size_t size;
  const char *text = luaL_checklstring(L, 4, &size);
  int x = check_int(L, 3), limit = luaL_opt(L, check_int, 6, MAX_COLS);
  Style style = (Style)luaL_optinteger(L, 5, 0);
  lua_pushinteger(L, x + canvas_put(s, check_int(L, 2) - 1, x - 1, text, size, style, limit));
  return 1;
}

static Rect check_rect(lua_State *L) {
  return (Rect){check_int(L, 2) - 1, check_int(L, 3) - 1, check_int(L, 4), check_int(L, 5)};
}

static int fill(lua_State *L) {
  canvas_fill(check_box(L, 1, SCREEN), check_rect(L), (Style)luaL_optinteger(L, 6, 0));
  return 0;
}

static int blit(lua_State *L) {
  Screen *s = check_box(L, 1, SCREEN), *from = check_box(L, 6, SCREEN);
  luaL_argcheck(L, s != from, 6, "the canvas itself");
  canvas_blit(s, check_rect(L), from, check_int(L, 7) - 1, check_int(L, 8) - 1);
  return 0;
}

static int point(lua_State *L) {
  Screen *s = check_box(L, 1, SCREEN);
  const Screen *like = lua_isnoneornil(L, 4) ? NULL : check_box(L, 4, SCREEN);
  s->modes = like ? like->modes : (Modes){.cursor = true};
  s->modes.paste = s->modes.sgr_mouse = true;
  if (!s->modes.mouse) s->modes.mouse = 1000;
  if (lua_isnoneornil(L, 2)) {
    s->modes.cursor = false;
    return 0;
  }
  s->cursor.y = clamp(check_int(L, 2) - 1, 0, s->rows - 1);
  s->cursor.x = clamp(check_int(L, 3) - 1, 0, s->cols - 1);
  return 0;
}

static int new_painter(lua_State *L) {
  int colours = luaL_opt(L, check_int, 1, 1 << 24);
  *push_box(L, PAINTER) = painter_new(colours);
  return 1;
}

static int close_painter(lua_State *L) {
  painter_free(empty_box(L, PAINTER));
  return 0;
}

static int paint(lua_State *L) {
  size_t size;
  const char *bytes = painter_paint(check_box(L, 1, PAINTER), check_box(L, 2, SCREEN), &size);
  lua_pushlstring(L, bytes, size);
  return 1;
}

static int paint_history(lua_State *L) {
  size_t size;
  const char *bytes = painter_history(check_box(L, 1, PAINTER), check_box(L, 2, SCREEN), &size);
  lua_pushlstring(L, bytes, size);
  return 1;
}

static int forget(lua_State *L) {
  painter_forget(check_box(L, 1, PAINTER));
  return 0;
}

static uint32_t colour_field(lua_State *L, const char *name) {
  int type = lua_getfield(L, 1, name);
  if (type == LUA_TNIL) return 0;
  lua_Integer index = lua_isinteger(L, -1) ? lua_tointeger(L, -1) : -1;
  if (index >= 0 && index < 256) return COLOUR_INDEX | (uint32_t)index;
  const char *text = type == LUA_TSTRING ? lua_tostring(L, -1) : "";
  if (text[0] != '#' || strspn(text + 1, "0123456789abcdefABCDEF") != 6 || text[7])
    luaL_error(L, "%s must be a number from 0 to 255, or \"#rrggbb\"", name);
  return COLOUR_RGB | (uint32_t)strtoul(text + 1, NULL, 16);
}

static int new_style(lua_State *L) {
  static const char *const names[] = {[1] = "bold", "dim",           "italic", "underline",
                                      "blink",      [7] = "reverse", "hidden", "strike"};
  luaL_checktype(L, 1, LUA_TTABLE);
  Style style = style_with(style_with(0, FG, colour_field(L, "fg")), BG, colour_field(L, "bg"));
  for (int code = 1; code <= 9; code++)
    if (names[code] && lua_getfield(L, 1, names[code]) && lua_toboolean(L, -1))
      style |= ATTRIBUTE(code);
  lua_pushinteger(L, (lua_Integer)style);
  return 1;
}

/* The string at index 1, from the position at `index` on. */
static const char *check_from(lua_State *L, int index, size_t *size) {
  const char *text = luaL_checklstring(L, 1, size);
  size_t skipped = (size_t)luaL_optinteger(L, index, 1) - 1;
  luaL_argcheck(L, skipped <= *size, index, "outside the string");
  *size -= skipped;
  return text + skipped;
}

static int fit(lua_State *L) {
  size_t size;
  const char *text = check_from(L, 3, &size);
  int width;
  lua_pushlstring(L, text, text_fit(text, size, check_int(L, 2), &width));
  lua_pushinteger(L, width);
  return 2;
}

static int get_width(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  int width;
  text_fit(text, size, INT_MAX, &width);
  lua_pushinteger(L, width);
  return 1;
}

static int decode_key(lua_State *L) {
  size_t size;
  const char *bytes = check_from(L, 2, &size);
  Key key;
  size_t length = size ? key_decode(bytes, size, lua_toboolean(L, 3), &key) : 0;
  if (length == 0) return 0;
  lua_pushstring(L, key.name);
  lua_pushlstring(L, bytes, length);
  lua_pushinteger(L, key.button);
  return 3 + push_pair(L, key.y, key.x);
}

int luaopen_hh_core_term(lua_State *L) {
  static const luaL_Reg screen[] = {
      {"feed", feed},       {"resize", resize},     {"reset", reset},
      {"size", get_size},   {"cursor", get_cursor}, {"scrollback", get_scrollback},
      {"page", get_page},   {"text", get_text},     {"cell", get_cell},
      {"modes", get_modes}, {"put", put},           {"fill", fill},
      {"blit", blit},       {"point", point},       {"close", close_screen},
      {"line", get_line},   {"copy", copy},         {"colours", set_colours},
      {NULL, NULL},
  };
  static const luaL_Reg painter[] = {{"paint", paint},
                                     {"history", paint_history},
                                     {"forget", forget},
                                     {"close", close_painter},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {
      {"screen", new_screen}, {"painter", new_painter}, {"style", new_style}, {"fit", fit},
      {"width", get_width},   {"key", decode_key},      {NULL, NULL},
  };
  hh_class(L, SCREEN, screen);
  hh_class(L, PAINTER, painter);
  luaL_newlib(L, functions);
  return 1;
}
