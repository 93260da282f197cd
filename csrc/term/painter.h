/* Brings a real terminal up to date with a screen, by sending only what differs. All that it
 * sends is made here from cells, so nothing that a program wrote can reach the terminal. */
#ifndef HH_TERM_PAINTER_H
#define HH_TERM_PAINTER_H

#include "screen.h"

typedef struct Painter Painter;

/* `colours` is what the terminal can show: 0, 16, 256, or more for true colour. */
Painter *painter_new(int colours);
void painter_free(Painter *p);

/* Returns `*size` bytes, valid until the painter's next call. The first paint covers everything,
 * as does one after a change of size or a `painter_forget`. */
const char *painter_paint(Painter *p, const Screen *s, size_t *size);

/* Like a first paint, but it also fills the terminal's scrollback, and sets no modes. */
const char *painter_history(Painter *p, const Screen *s, size_t *size);

/* A cell as it is painted. A terminal may pull whatever follows a joiner into the cell before it,
 * be that an emoji or a border. So a joiner is sent only between letters whose shape it decides. */
Cell painter_cell(const Line *line, int x);

void painter_forget(Painter *p);

#endif
