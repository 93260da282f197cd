/* OSC and DCS strings, which gather in the screen's `string`. */
#ifndef HH_TERM_OSC_H
#define HH_TERM_OSC_H

#include "screen.h"

void osc_add(Screen *s, uint8_t byte);

/* `end` is the terminator that the program used, which an answer repeats. */
void osc_finish(Screen *s, const char *end);
void osc_finish_dcs(Screen *s);

#endif
