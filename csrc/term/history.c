/* A packed line has a byte for each ASCII cell in the style of the one before. Any other cell is
 * a tag, and then the word that a byte cannot give. */
#include "history.h"

#include <stdlib.h>
#include <string.h>

enum { NEW_STYLE = 0x80, WHOLE_TEXT, WORD = sizeof(uint64_t), SLACK = 32, FIRST_RING = 64 };

struct Packed {
  Cell rest;
  uint64_t stamp;
  uint16_t room, length;
  bool wrapped;
  uint8_t bytes[];
};

static Packed **slot(const History *h, int index) {
  index += h->first;
  return h->ring + (index < h->capacity ? index : index - h->capacity);
}

static Packed *take_oldest(History *h) {
  Packed *oldest = *slot(h, 0);
  if (++h->first == h->capacity) h->first = 0;
  h->count--;
  h->bytes -= oldest->room;
  return oldest;
}

static void grow(History *h) {
  int capacity = clamp(h->capacity ? h->capacity * 2 : FIRST_RING, 1, h->limit);
  Packed **ring = term_alloc(NULL, (size_t)capacity * sizeof(Packed *));
  for (int i = 0; i < h->count; i++) ring[i] = *slot(h, i);
  free(h->ring);
  h->ring = ring;
  h->capacity = capacity;
  h->first = 0;
  if (!h->unpacked) h->unpacked = line_new();
}

static uint8_t *tagged(uint8_t *out, uint8_t tag, uint64_t word) {
  *out = tag;
  memcpy(out + 1, &word, WORD);
  return out + 1 + WORD;
}

static size_t pack(const Line *line, uint8_t *bytes) {
  uint8_t *out = bytes;
  Style style = 0;
  for (const Cell *cell = line->cells, *end = cell + line->length; cell < end; cell++) {
    uint64_t text = cell->text;
    if (__builtin_expect(cell->style != style, 0))
      out = tagged(out, NEW_STYLE, style = cell->style);
    if (__builtin_expect(text < NEW_STYLE, 1))
      *out++ = (uint8_t)text;
    else
      out = tagged(out, WHOLE_TEXT, text);
  }
  return (size_t)(out - bytes);
}

void history_add(History *h, const Line *line) {
  if (h->limit == 0) return;
  static uint8_t bytes[MAX_COLS * 2 * (1 + WORD)];
  size_t size = line->length ? pack(line, bytes) : 0;
  Packed *packed = h->count == h->limit ? take_oldest(h) : NULL; /* a flood allocates nothing */
  if (h->count == h->capacity) grow(h);
  if (!packed || packed->room < size || packed->room > size + 8 * (size_t)SLACK) {
    size_t room = (size / SLACK + 1) * SLACK;
    packed = term_alloc(packed, sizeof *packed + room);
    packed->room = (uint16_t)room;
  }
  packed->rest = line->rest;
  packed->stamp = line->stamp;
  packed->length = (uint16_t)line->length;
  packed->wrapped = line->wrapped;
  memcpy(packed->bytes, bytes, size);
  *slot(h, h->count++) = packed;
  h->bytes += packed->room;
  if (h->count == h->limit) { /* the next to be reused has long left the cache */
    __builtin_prefetch(*slot(h, 0), 1);
    __builtin_prefetch((*slot(h, 0))->bytes + SLACK - 1, 1);
  }
  while (h->bytes > MAX_HISTORY_BYTES) free(take_oldest(h));
}

static uint64_t word(const uint8_t **at) {
  uint64_t value;
  memcpy(&value, *at + 1, WORD);
  *at += 1 + WORD;
  return value;
}

Line *history_line(const History *h, int back) {
  const Packed *packed = *slot(h, h->count - back);
  Line *line = h->unpacked;
  if (line->stamp == packed->stamp) return line;
  line_clear(line, packed->rest);
  Cell *cells = line_open(line, 0, packed->length);
  const uint8_t *at = packed->bytes;
  Style style = 0;
  for (int x = 0; x < packed->length; x++) {
    if (*at == NEW_STYLE) style = word(&at);
    cells[x] = (Cell){*at == WHOLE_TEXT ? word(&at) : *at++, style};
  }
  line->wrapped = packed->wrapped;
  line->stamp = packed->stamp;
  return line;
}

void history_clear(History *h) {
  for (int i = 0; i < h->count; i++) free(*slot(h, i));
  free(h->ring);
  line_free(h->unpacked);
  *h = (History){.limit = h->limit};
}
