/* The grid: writing, scrolling and resizing. Scrolling moves pointers to lines, never cells. */
#include "screen.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Line **lines_new(int rows) {
  Line **lines = term_alloc(NULL, (size_t)rows * sizeof(Line *));
  for (int y = 0; y < rows; y++) lines[y] = line_new();
  return lines;
}

static void lines_free(Line **lines, int count) {
  for (int y = 0; y < count; y++) line_free(lines[y]);
  free(lines);
}

static void allocate(Screen *s, int rows, int cols) {
  s->rows = s->bottom = clamp(rows, 1, MAX_ROWS);
  s->cols = clamp(cols, MIN_COLS, MAX_COLS);
  s->lines = lines_new(s->rows);
  s->hidden = lines_new(s->rows);
  s->history = (History){.limit = s->history.limit};
  s->top = 0;
}

static void release(Screen *s) {
  lines_free(s->lines, s->rows);
  lines_free(s->hidden, s->rows);
  history_clear(&s->history);
}

Screen *screen_new(int rows, int cols, int scrollback) {
  Screen *s = memset(term_alloc(NULL, sizeof *s), 0, sizeof *s);
  s->history.limit = clamp(scrollback, 0, MAX_SCROLLBACK);
  s->foreground = 0xe5e5e5;
  allocate(s, rows, cols);
  screen_reset(s);
  return s;
}

void string_clear(String *string) {
  free(string->bytes);
  *string = (String){0};
}

void screen_free(Screen *s) {
  if (!s) return;
  release(s);
  string_clear(&s->string);
  string_clear(&s->copied);
  free(s);
}

void screen_soft_reset(Screen *s) {
  s->cursor = (Cursor){.x = s->cursor.x, .y = s->cursor.y};
  s->saved = (Cursor){0};
  s->kitty_keys[0] = s->kitty_keys[1] = s->other_keys = 0;
  s->top = 0;
  s->bottom = s->rows;
  s->insert = s->modes.application_cursor = s->modes.application_keypad = false;
  s->wrap = s->modes.cursor = true;
}

void screen_reset(Screen *s) {
  s->cursor = s->primary = (Cursor){0};
  s->modes = (Modes){0};
  s->parser = (Parser){0};
  s->newline = s->busy = s->jobs = false;
  s->last = 0;
  memset(s->tabs, 0, sizeof s->tabs);
  for (int x = 0; x < MAX_COLS; x += 8) s->tabs[x] = true;
  screen_soft_reset(s);
  screen_switch(s, false);
  screen_erase(s, 0, s->rows);
}

void screen_reply(Screen *s, const char *format, ...) {
  size_t room = MAX_REPLY - s->reply_size;
  va_list values;
  va_start(values, format);
  size_t size = (size_t)vsnprintf(s->reply + s->reply_size, room, format, values);
  va_end(values);
  if (size < room) s->reply_size += size;
}

Line *screen_line(const Screen *s, int y) {
  return y >= 0 ? s->lines[y] : history_line(&s->history, -y);
}

Screen *screen_copy(const Screen *s) {
  Screen *copy = screen_new(s->rows, s->cols, s->alternate ? 0 : s->history.limit);
  for (int y = -s->history.count; y < 0; y++) history_add(&copy->history, screen_line(s, y));
  for (int y = 0; y < s->rows; y++) {
    const Line *line = s->lines[y];
    line_clear(copy->lines[y], line->rest);
    Cell *cells = line_open(copy->lines[y], 0, line->length);
    for (int x = 0; x < line->length; x++) cells[x] = line->cells[x];
    copy->lines[y]->wrapped = line->wrapped;
  }
  copy->cursor = s->cursor;
  return copy;
}

void screen_erase(Screen *s, int from_row, int to_row) {
  for (int y = from_row; y < to_row; y++) line_clear(s->lines[y], screen_blank(s));
  if (from_row > 0 && from_row < to_row) s->lines[from_row - 1]->wrapped = false;
}

void screen_switch(Screen *s, bool alternate) {
  if (s->alternate == alternate) return;
  Line **shown = s->lines;
  s->lines = s->hidden;
  s->hidden = shown;
  s->alternate = alternate;
}

void screen_scroll(Screen *s, int top, int count, bool remember) {
  Line **region = s->lines + top, *leaving[MAX_ROWS];
  int height = s->bottom - top, gone = clamp(abs(count), 0, height), kept = height - gone;
  bool up = count > 0;
  remember = remember && up && top == 0 && !s->alternate;
  for (int i = 0; i < gone; i++) {
    leaving[i] = region[up ? i : kept + i];
    if (remember) history_add(&s->history, leaving[i]);
    s->scrolled += remember;
    line_clear(leaving[i], screen_blank(s));
  }
  memmove(region + (up ? 0 : gone), region + (up ? gone : 0), (size_t)kept * sizeof(Line *));
  for (int i = 0; i < gone; i++) region[up ? kept + i : i] = leaving[i];
}

void screen_linefeed(Screen *s) {
  if (s->cursor.y == s->bottom - 1)
    screen_scroll(s, s->top, 1, true);
  else if (s->cursor.y < s->rows - 1)
    s->cursor.y++;
}

/* Makes sure that `width` columns are left in the cursor's row. */
static inline void make_room(Screen *s, int width) {
  if (s->cursor.x + width <= s->cols) return;
  if (s->wrap) {
    s->lines[s->cursor.y]->wrapped = true;
    screen_linefeed(s);
  }
  s->cursor.x = s->wrap ? 0 : s->cols - width;
}

/* Returns the next `width` cells, to be written, and moves the cursor past them. */
static inline Cell *advance(Screen *s, int width) {
  Line *line = s->lines[s->cursor.y];
  int x = s->cursor.x;
  if (s->insert && x + width < s->cols) line_shift(line, x, width, s->cols, BLANK);
  s->cursor.x = x + width == s->cols && !s->wrap ? s->cols - 1 : x + width;
  return line_extend(line, x, x + width);
}

/* How many of these eight bytes come before the first that is not printable ASCII. */
static inline int printable_run(const uint8_t *at) {
  const uint64_t ones = 0x0101010101010101;
  uint64_t bytes;
  memcpy(&bytes, at, sizeof bytes);
  bytes = le64toh(bytes);
  uint64_t others = ((bytes - ' ' * ones) | (bytes + ones) | bytes) & 0x80 * ones;
  return others ? __builtin_ctzll(others) / 8 : 8;
}

/* Past a line's end, cells mean nothing. So this writes eight at a time, and keeps those that
 * count: a loop that stopped at the end of each word would be mispredicted there. */
const uint8_t *screen_append(Screen *s, const uint8_t *at, const uint8_t *end) {
  Line *line = s->lines[s->cursor.y];
  int x = s->cursor.x, room = line->capacity < s->cols ? line->capacity : s->cols - 1, count = 8;
  if (x != line->length || s->insert) return at;
  Style pen = s->cursor.pen;
  for (; count == 8 && x + 8 <= room && end - at >= 8; x += count, at += count) {
    Cell *cells = line->cells + x;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) cells[i] = (Cell){at[i], pen};
    count = printable_run(at);
  }
  if (x == line->length) return at;
  s->cursor.x = line->length = x;
  s->last = at[-1];
  line_touch(line);
  return at;
}

void screen_ascii(Screen *s, const uint8_t *text, size_t size) {
  Style pen = s->cursor.pen;
  s->last = text[size - 1];
  while (size > 0) {
    make_room(s, 1);
    size_t room = (size_t)(s->cols - s->cursor.x), count = size < room ? size : room;
    Cell *cells = advance(s, (int)count);
    for (size_t i = 0; i < count; i++) cells[i] = (Cell){text[i], pen};
    text += count;
    size -= count;
  }
}

void screen_char(Screen *s, uint32_t c) {
  int width = char_width(c);
  if (width == 0) line_mark(s->lines[s->cursor.y], s->cursor.x, c);
  if (width <= 0) return;
  make_room(s, width);
  Cell *cells = advance(s, width);
  cells[0] = (Cell){width == 2 ? c | WIDE : c, s->cursor.pen};
  if (width == 2) cells[1] = (Cell){0, s->cursor.pen};
  s->last = c;
}

/* A place in the text that survives scrolling. */
typedef struct {
  int64_t line;
  int x;
} Place;

static Place here(const Screen *s) {
  return (Place){s->scrolled + s->cursor.y, s->cursor.x};
}

/* Writes the first `length` cells of an old line again, and notes where column `x` went. */
static void retype(Screen *s, const Line *line, int length, int x, Place *place) {
  for (int i = 0; i < length; i++) {
    Cell cell = line_at(line, i);
    int width = cell.text & WIDE ? 2 : 1;
    if (!cell.text) continue;
    make_room(s, width);
    if (x >= i && x < i + width) *place = here(s);
    Cell *cells = advance(s, width);
    cells[0] = cell;
    if (width == 2) cells[1] = (Cell){0, cell.style};
  }
  if (x >= length) *place = here(s);
}

/* Fills the empty `s` with the text of `old`, wrapped anew, and carries `cursor` along. */
static void rewrap(Screen *s, const Screen *old, Cursor *cursor) {
  int last = old->rows - 1;
  while (last > cursor->y && line_used(old->lines[last], old->cols, BLANK) == 0) last--;
  Place first = {0}, place = {0};
  for (int y = -old->history.count; y <= last; y++) {
    const Line *line = screen_line(old, y);
    int length = line->wrapped ? line->length : line_used(line, line->length, line->rest);
    if (y == 0) first = here(s);
    if (y == cursor->y && length < cursor->x) length = cursor->x;
    retype(s, line, length, y == cursor->y ? cursor->x : -1, &place);
    if (line->wrapped || y == last) continue;
    /* Text below the cursor may not push it off the top. */
    if (y >= cursor->y && s->cursor.y == s->rows - 1 && place.line <= s->scrolled) break;
    s->cursor.x = 0;
    screen_linefeed(s);
  }
  /* Only a full screen takes lines back from the scrollback, so a cleared one stays clear. */
  if (last < old->rows - 1 && first.line > s->scrolled)
    screen_scroll(s, 0, (int)(first.line - s->scrolled), true);
  cursor->x = place.x;
  cursor->y = clamp((int)(place.line - s->scrolled), 0, s->rows - 1);
}

static void confine(const Screen *s, Cursor *cursor) {
  cursor->x = clamp(cursor->x, 0, s->cols - 1);
  cursor->y = clamp(cursor->y, 0, s->rows - 1);
}

void screen_resize(Screen *s, int rows, int cols) {
  if (clamp(rows, 1, MAX_ROWS) == s->rows && clamp(cols, MIN_COLS, MAX_COLS) == s->cols) return;
  bool alternate = s->alternate;
  screen_switch(s, false);
  Screen old = *s;
  allocate(s, rows, cols);
  s->scrolled -= old.history.count;
  s->cursor = (Cursor){0};
  s->wrap = true;
  s->insert = false;
  rewrap(s, &old, alternate ? &old.primary : &old.cursor);
  for (int y = 0; alternate && y < s->rows && y < old.rows; y++) {
    Line *line = old.hidden[y];
    old.hidden[y] = s->hidden[y];
    s->hidden[y] = line;
    line_fill(line, s->cols, old.cols, old.cols, BLANK);
  }
  s->cursor = old.cursor;
  s->primary = old.primary;
  s->wrap = old.wrap;
  s->insert = old.insert;
  confine(s, alternate ? &s->cursor : &s->primary);
  confine(s, &s->saved);
  screen_switch(s, alternate);
  release(&old);
}
