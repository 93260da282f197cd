/* Cells, and the lines that hold them. */
#ifndef HH_TERM_LINE_H
#define HH_TERM_LINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_COLS = 1000 };

static inline int clamp(int value, int least, int most) {
  return value < least ? least : value > most ? most : value;
}

/* A colour is 0 for the default, or one of these kinds with its value in the low 24 bits. */
enum { COLOUR_INDEX = 1 << 24, COLOUR_RGB = 2 << 24, COLOUR_MASK = (1 << 26) - 1 };

/* The colour of an entry in xterm's palette. */
uint32_t palette_rgb(uint32_t index);

/* Foreground, background, and one bit for each of the SGR attributes 1 to 9. */
typedef uint64_t Style;
enum { FG = 0, BG = 26 };
#define ATTRIBUTE(sgr) ((Style)1 << (51 + (sgr)))

static inline uint32_t style_colour(Style style, int side) {
  return (uint32_t)(style >> side) & COLOUR_MASK;
}

static inline Style style_with(Style style, int side, uint32_t colour) {
  return (style & ~((Style)COLOUR_MASK << side)) | (Style)colour << side;
}

/* `text` packs a character and two combining marks, so a cell points at nothing and compares as
 * two words. A wide character has WIDE set, and the cell after it has no text. */
typedef struct {
  uint64_t text;
  Style style;
} Cell;
enum { CHAR_BITS = 21, CHAR_MASK = (1 << CHAR_BITS) - 1, CELL_BYTES = 12, REPLACEMENT = 0xfffd };
enum { NON_JOINER = 0x200c, JOINER = 0x200d }; /* a cell holds them as marks */
#define WIDE ((uint64_t)1 << 63)
#define BLANK ((Cell){' ', 0})

static inline bool cell_same(Cell a, Cell b) {
  return a.text == b.text && a.style == b.style;
}

/* Writes the cell's UTF-8, at most CELL_BYTES, and returns its length. */
size_t cell_utf8(Cell cell, char *out);

/* The columns that a character takes: 0 for a combining mark, -1 for one that is never shown. */
int char_width(uint32_t c);

/* Every cell from `length` on equals `rest`, so erasing a line costs the same at any width. */
typedef struct {
  Cell *cells;
  Cell rest;
  uint64_t stamp;  /* names this content: no other line has it, and any change renews it */
  uint64_t source; /* on a canvas, the stamp of the line last copied here */
  int length, capacity;
  bool wrapped; /* the text goes on in the next line */
} Line;

extern uint64_t line_clock;

static inline Cell line_at(const Line *line, int x) {
  return x < line->length ? line->cells[x] : line->rest;
}

static inline void line_touch(Line *line) {
  line->stamp = ++line_clock;
  line->source = 0;
}

static inline void line_clear(Line *line, Cell rest) {
  line->length = 0;
  line->rest = rest;
  line->wrapped = false;
  line_touch(line);
}

Line *line_new(void);
void line_free(Line *line);

/* Returns cells `from` to `to`, all of which the caller must write. A wide character that either
 * edge cuts in half is blanked. */
Cell *line_open(Line *line, int from, int to);

/* The same, and quicker for text that goes on where the line ends. */
static inline Cell *line_extend(Line *line, int from, int to) {
  if (from != line->length || to > line->capacity) return line_open(line, from, to);
  line->length = to;
  line_touch(line);
  return line->cells + from;
}

void line_fill(Line *line, int from, int to, int cols, Cell cell);

/* Moves the cells from `x` on to the right by `by`, or to the left if that is negative. */
void line_shift(Line *line, int x, int by, int cols, Cell blank);

/* Adds a combining mark to the character that ends before `x`, if it has room for one. */
void line_mark(Line *line, int x, uint32_t mark);

/* The columns up to the last one that differs from `blank`. */
int line_used(const Line *line, int cols, Cell blank);

/* realloc, which aborts when memory is gone: every size here has a small bound. */
void *term_alloc(void *old, size_t size);

#endif
