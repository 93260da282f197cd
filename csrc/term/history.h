/* The lines that scrolled off a screen. */
#ifndef HH_TERM_HISTORY_H
#define HH_TERM_HISTORY_H

#include "packed.h"

enum { MAX_HISTORY_BYTES = 16 << 20 };

/* All zeros but for `limit` is an empty one, which holds no memory. */
typedef struct {
  Packed **ring;
  int limit, capacity, first, count;
  size_t bytes;
  Line *unpacked;
} History;

/* Adds a copy of the line. The oldest go, past `limit` lines or MAX_HISTORY_BYTES. */
void history_add(History *h, const Line *line);

/* The line `back` from the end, 1 being the newest. It is valid until the next call. */
Line *history_line(const History *h, int back);

void history_clear(History *h);

#endif
