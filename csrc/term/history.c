#include "history.h"

#include <stdlib.h>

enum { FIRST_RING = 64 };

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

void history_add(History *h, const Line *line) {
  if (h->limit == 0) return;
  Packed *spare = h->count == h->limit ? take_oldest(h) : NULL; /* a flood allocates nothing */
  if (h->count == h->capacity) grow(h);
  Packed *packed = packed_from(line, spare);
  *slot(h, h->count++) = packed;
  h->bytes += packed->room;
  if (h->count == h->limit) { /* the next to be reused has long left the cache */
    __builtin_prefetch(*slot(h, 0), 1);
    __builtin_prefetch((*slot(h, 0))->bytes + PACKED_SLACK - 1, 1);
  }
  while (h->count > 1 && h->bytes > MAX_HISTORY_BYTES) free(take_oldest(h));
}

Line *history_line(const History *h, int back) {
  const Packed *packed = *slot(h, h->count - back);
  if (h->unpacked->stamp != packed->stamp) packed_read(packed, h->unpacked);
  return h->unpacked;
}

void history_clear(History *h) {
  for (int i = 0; i < h->count; i++) free(*slot(h, i));
  free(h->ring);
  line_free(h->unpacked);
  *h = (History){.limit = h->limit};
}
