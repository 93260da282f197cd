/* The painter keeps a copy of what its terminal shows, and looks only at lines with a new stamp. */
#include "painter.h"

#include <stdlib.h>
#include <string.h>

enum {
  UNKNOWN = -1,
  SHORT_GAP = 4,    /* cells that are cheaper to write again than to jump over */
  SMALL_PAINT = 64, /* bytes after which the cursor is hidden, so that it does not flicker */
};

/* A row of the terminal. Every viewer has a screenful, so its cells are packed. */
typedef struct {
  Packed *cells;   /* NULL if it is empty */
  uint64_t source; /* the stamp of the line that it was painted from */
  bool wrapped;
  bool spoiled; /* every cell must be painted again */
} Row;

struct Painter {
  int colours;
  int rows, cols; /* 0 until the first paint */
  Row *shown;
  Line *line; /* the row that is being painted, unpacked */
  Modes modes;
  bool wrap;
  int y, x;
  Style pen;
  char *bytes;
  size_t size, capacity;
};

Painter *painter_new(int colours) {
  Painter *p = term_alloc(NULL, sizeof *p);
  *p = (Painter){.colours = colours, .line = line_new()};
  return p;
}

static void erase_from(Painter *p, int y) {
  for (; y < p->rows; y++) {
    free(p->shown[y].cells);
    p->shown[y] = (Row){0};
  }
}

void painter_forget(Painter *p) {
  erase_from(p, 0);
  p->rows = p->cols = 0;
  p->modes = (Modes){0};
}

void painter_free(Painter *p) {
  if (!p) return;
  erase_from(p, 0);
  free(p->shown);
  line_free(p->line);
  free(p->bytes);
  free(p);
}

static char *reserve(Painter *p, size_t size) {
  if (p->size + size > p->capacity) {
    p->capacity = (p->size + size) * 2;
    p->bytes = term_alloc(p->bytes, p->capacity);
  }
  return p->bytes + p->size;
}

static void emit(Painter *p, const char *text) {
  char *out = reserve(p, strlen(text) + 1);
  p->size += (size_t)(stpcpy(out, text) - out);
}

static void emit_number(Painter *p, const char *before, unsigned number, const char *after) {
  char digits[12] = "", *first = digits + sizeof digits - 1;
  do *--first = (char)('0' + number % 10);
  while (number /= 10);
  emit(p, before);
  emit(p, first);
  emit(p, after);
}

static int distance(uint32_t a, uint32_t b) {
  int sum = 0;
  for (int shift = 0; shift < 24; shift += 8) {
    int difference = (int)(a >> shift & 255) - (int)(b >> shift & 255);
    sum += difference * difference;
  }
  return sum;
}

static uint32_t nearest_of_256(uint32_t rgb) {
  int cube = 0, sum = 0;
  for (int shift = 16; shift >= 0; shift -= 8) {
    int value = (int)(rgb >> shift & 255);
    cube = cube * 6 + (value < 48 ? 0 : clamp((value - 35) / 40, 1, 5));
    sum += value;
  }
  uint32_t hue = 16 + (uint32_t)cube, grey = 232 + (uint32_t)clamp((sum / 3 - 3) / 10, 0, 23);
  return distance(palette_rgb(grey), rgb) < distance(palette_rgb(hue), rgb) ? grey : hue;
}

/* Keeps the hue, since by distance alone every soft colour would turn grey. */
static uint32_t nearest_of_16(uint32_t rgb) {
  static const uint32_t greys[] = {0, 8, 7, 15};
  uint32_t parts[] = {rgb >> 16, rgb >> 8 & 255, rgb & 255}, most = 0, least = 255, index = 0;
  for (int i = 0; i < 3; i++) {
    if (parts[i] > most) most = parts[i];
    if (parts[i] < least) least = parts[i];
  }
  if (most - least < 32) return greys[most / 64];
  for (int i = 0; i < 3; i++) index |= (uint32_t)(parts[i] * 2 > most + least) << i;
  return most > 230 ? index + 8 : index;
}

static void emit_colour(Painter *p, uint32_t colour, int side) {
  uint32_t base = side == FG ? 30 : 40, value = colour & 0xffffff;
  if (!colour || p->colours == 0) return;
  if (colour & COLOUR_RGB && p->colours > 256) {
    emit_number(p, ";", base + 8, ";2");
    for (int shift = 16; shift >= 0; shift -= 8) emit_number(p, ";", value >> shift & 255, "");
    return;
  }
  if (colour & COLOUR_RGB) value = nearest_of_256(value);
  if (value >= 16 && p->colours < 256) value = nearest_of_16(palette_rgb(value));
  if (value < 16)
    emit_number(p, ";", value < 8 ? base + value : base + 52 + value, "");
  else
    emit_number(p, side == FG ? ";38;5;" : ";48;5;", value, "");
}

static void set_pen(Painter *p, Style style) {
  if (style == p->pen) return;
  p->pen = style;
  emit(p, "\033[0");
  for (unsigned code = 1; code <= 9; code++)
    if (style & ATTRIBUTE(code)) emit_number(p, ";", code, "");
  emit_colour(p, style_colour(style, FG), FG);
  emit_colour(p, style_colour(style, BG), BG);
  emit(p, "m");
}

static void move(Painter *p, int y, int x) {
  if (y != p->y) {
    emit_number(p, "\033[", (unsigned)y + 1, ";");
    emit_number(p, "", (unsigned)x + 1, "H");
  } else if (x != p->x) {
    emit_number(p, "\033[", (unsigned)x + 1, "G");
  }
  p->y = y;
  p->x = x;
}

static void set_mode(Painter *p, unsigned mode, bool *shown, bool wanted) {
  if (*shown != wanted) emit_number(p, "\033[?", mode, wanted ? "h" : "l");
  *shown = wanted;
}

/* A terminal may give an unusual character another width than we do. So wrapping is off while it
 * is written, and the column is set anew after it. Only marks in the last column need wrapping on:
 * without it they would join the character before. */
static void write_cell(Painter *p, Cell cell) {
  bool usual = cell.text < 0x300 || (cell.text >= 0x2500 && cell.text < 0x25a0);
  bool last = p->x + (cell.text & WIDE ? 2 : 1) == p->cols;
  if (!usual) set_mode(p, 7, &p->wrap, last && (cell.text & ~WIDE) > CHAR_MASK);
  set_pen(p, cell.style);
  char *out = reserve(p, CELL_BYTES);
  p->size += cell_utf8(cell, out);
  p->x = usual && !last ? p->x + 1 : UNKNOWN;
}

/* Crosses a few unchanged cells by writing them, where that needs no other sequence. */
static void bridge(Painter *p, const Line *line, int x) {
  if (p->x == UNKNOWN || x - p->x > SHORT_GAP) return;
  while (p->x < x && line_at(line, p->x).style == p->pen && line_at(line, p->x).text - ' ' < 95)
    write_cell(p, line_at(line, p->x));
}

static bool ends_in_joiner(Cell cell) {
  uint64_t marks = (cell.text & ~WIDE) >> CHAR_BITS;
  return marks == JOINER || marks >> CHAR_BITS == JOINER;
}

/* From Arabic to Sinhala. */
static bool joins(Cell cell) {
  return (cell.text & CHAR_MASK) >= 0x600 && (cell.text & CHAR_MASK) < 0xe00;
}

Cell painter_cell(const Line *line, int x) {
  Cell cell = line_at(line, x);
  for (int shift = 2 * CHAR_BITS; ends_in_joiner(cell); shift -= CHAR_BITS) {
    if (joins(cell) && joins(line_at(line, x + 1))) break;
    cell.text &= ~((uint64_t)CHAR_MASK << shift);
  }
  return cell;
}

/* Where a row's text goes on in the next, the spaces at its end are part of it. */
static int text_length(const Line *line, int cols, bool wraps) {
  int used = line_used(line, cols, BLANK);
  return wraps && line->length > used ? line->length : used;
}

static void paint_line(Painter *p, int y, const Line *line) {
  Row *row = &p->shown[y];
  Line *old = p->line;
  if (row->cells)
    packed_read(row->cells, old);
  else
    line_clear(old, BLANK);
  int used = text_length(line, p->cols, row->wrapped);
  bool joined = false; /* a joiner has been sent, so its second letter must follow */
  for (int x = 0; x < used; x++) {
    Cell cell = painter_cell(line, x);
    if (!cell.text || (!joined && !row->spoiled && cell_same(cell, line_at(old, x)))) continue;
    if (y == p->y) bridge(p, line, x);
    move(p, y, x);
    joined = ends_in_joiner(cell);
    if (joined) emit(p, "\033[2X"); /* that letter may never reach its own column */
    write_cell(p, cell);
  }
  if ((row->spoiled ? p->cols : old->length) > used) {
    move(p, y, used);
    set_pen(p, 0);
    emit(p, "\033[K");
  }
  line_clear(old, BLANK);
  Cell *cells = line_open(old, 0, used);
  for (int x = 0; x < used; x++) cells[x] = painter_cell(line, x);
  *row =
      (Row){.cells = packed_from(old, row->cells), .source = line->stamp, .wrapped = row->wrapped};
}

/* Whether the text of row `y` runs up to the edge, and goes on in the next. */
static bool goes_on(const Screen *s, int y) {
  const Line *line = screen_line(s, y);
  if (!line->wrapped || y == s->rows - 1) return false;
  int gap = s->cols - text_length(line, s->cols, true);
  const Line *next = screen_line(s, y + 1);
  if (line_used(next, s->cols, BLANK) == 0) return false;
  return gap == 0 || (gap == 1 && line_at(next, 0).text & WIDE);
}

static void spoil(Row *row) {
  row->spoiled = true;
  row->source = 0;
}

/* A terminal copies and searches two rows as one line only once it has wrapped between them, and
 * until the second is erased. Either spoils what they show, so this comes before they are painted.
 */
static void paint_wrap(Painter *p, int y, bool wraps) {
  if (p->shown[y].wrapped == wraps) return;
  set_pen(p, 0);
  if (wraps) {
    set_mode(p, 7, &p->wrap, true);
    move(p, y, p->cols - 1);
    emit(p, "  ");
    p->y = p->x = UNKNOWN;
    spoil(&p->shown[y + 1]);
  } else {
    move(p, y + 1, 0);
    emit(p, "\033[J");
    erase_from(p, y + 1);
  }
  spoil(&p->shown[y]);
  p->shown[y].wrapped = wraps;
}

static void paint_modes(Painter *p, const Modes *wanted) {
  Modes *shown = &p->modes;
  set_mode(p, 1, &shown->application_cursor, wanted->application_cursor);
  set_mode(p, 1004, &shown->focus, wanted->focus);
  set_mode(p, 1006, &shown->sgr_mouse, wanted->sgr_mouse);
  set_mode(p, 2004, &shown->paste, wanted->paste);
  if (shown->application_keypad != wanted->application_keypad)
    emit(p, wanted->application_keypad ? "\033=" : "\033>");
  if (shown->mouse != wanted->mouse) {
    if (shown->mouse) emit_number(p, "\033[?", (unsigned)shown->mouse, "l");
    if (wanted->mouse) emit_number(p, "\033[?", (unsigned)wanted->mouse, "h");
  }
  if (shown->shape != wanted->shape) emit_number(p, "\033[", (unsigned)wanted->shape, " q");
  set_mode(p, 25, &shown->cursor, wanted->cursor);
  *shown = *wanted;
}

static void start(Painter *p, const Screen *s) {
  if (p->modes.shape) emit(p, "\033[0 q");
  painter_forget(p);
  size_t size = (size_t)s->rows * sizeof(Row);
  p->shown = memset(term_alloc(p->shown, size), 0, size);
  p->rows = s->rows;
  p->cols = s->cols;
  p->wrap = true;
  p->pen = 0;
  p->y = p->x = 0;
  emit(p, "\033[?25l\033[?1l\033>\033[?1000l\033[?1002l\033[?1003l\033[?1004l\033[?1006l"
          "\033[?2004l\033[0m\033[r\033[H\033[2J");
}

const char *painter_paint(Painter *p, const Screen *s, size_t *size) {
  p->size = 0;
  if (p->rows != s->rows || p->cols != s->cols) start(p, s);
  for (int y = 0; y < s->rows; y++) {
    paint_wrap(p, y, goes_on(s, y));
    if (p->shown[y].source == s->lines[y]->stamp) continue;
    if (p->size > SMALL_PAINT) set_mode(p, 25, &p->modes.cursor, false);
    paint_line(p, y, s->lines[y]);
  }
  set_mode(p, 7, &p->wrap, true);
  set_pen(p, 0);
  move(p, s->cursor.y, clamp(s->cursor.x, 0, s->cols - 1));
  paint_modes(p, &s->modes);
  *size = p->size;
  return p->bytes;
}

static void scroll(Painter *p) {
  set_pen(p, 0);
  move(p, p->rows - 1, 0);
  emit(p, "\n");
  free(p->shown[0].cells);
  memmove(p->shown, p->shown + 1, (size_t)(p->rows - 1) * sizeof(Row));
  p->shown[p->rows - 1] = (Row){0};
}

const char *painter_history(Painter *p, const Screen *s, size_t *size) {
  p->size = 0;
  start(p, s);
  int last = s->rows - 1, row = 0;
  for (int y = s->alternate ? 0 : -s->history.count; y <= last; y++, row++) {
    bool wraps = last > 0 && goes_on(s, y);
    for (; row + wraps > last; row--) scroll(p);
    paint_wrap(p, row, wraps);
    paint_line(p, row, screen_line(s, y));
  }
  set_pen(p, 0);
  move(p, s->cursor.y, 0);
  painter_forget(p);
  *size = p->size;
  return p->bytes;
}
