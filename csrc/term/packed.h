/* A line that is kept but seldom read, packed to about a byte for each character. */
#ifndef HH_TERM_PACKED_H
#define HH_TERM_PACKED_H

#include "line.h"

enum { PACKED_SLACK = 32 }; /* bytes, of which `room` is a multiple */

typedef struct {
  Cell rest;
  uint64_t stamp;
  uint16_t room, length;
  bool wrapped;
  uint8_t bytes[];
} Packed;

/* Returns a copy of the line, for free(). It takes the memory of `spare`, which may be NULL. */
Packed *packed_from(const Line *line, Packed *spare);

/* Makes `line` what was packed, with its stamp. */
void packed_read(const Packed *packed, Line *line);

#endif
