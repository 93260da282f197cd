/* A packed line has a byte for each ASCII cell in the style of the one before. Any other cell is
 * a tag, and then the word that a byte cannot give. */
#include "packed.h"

#include <string.h>

enum { NEW_STYLE = 0x80, WHOLE_TEXT, WORD = sizeof(uint64_t) };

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

Packed *packed_from(const Line *line, Packed *spare) {
  static uint8_t bytes[MAX_COLS * 2 * (1 + WORD)];
  size_t size = line->length ? pack(line, bytes) : 0;
  Packed *packed = spare;
  if (!packed || packed->room < size || packed->room > size + 8 * (size_t)PACKED_SLACK) {
    size_t room = (size / PACKED_SLACK + 1) * PACKED_SLACK;
    packed = term_alloc(packed, sizeof *packed + room);
    packed->room = (uint16_t)room;
  }
  packed->rest = line->rest;
  packed->stamp = line->stamp;
  packed->length = (uint16_t)line->length;
  packed->wrapped = line->wrapped;
  memcpy(packed->bytes, bytes, size);
  return packed;
}

static uint64_t word(const uint8_t **at) {
  uint64_t value;
  memcpy(&value, *at + 1, WORD);
  *at += 1 + WORD;
  return value;
}

void packed_read(const Packed *packed, Line *line) {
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
}
