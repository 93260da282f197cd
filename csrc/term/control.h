/* What control characters and sequences do. The screen's `parser` holds their parameters. */
#ifndef HH_TERM_CONTROL_H
#define HH_TERM_CONTROL_H

#include "screen.h"

void control_c0(Screen *s, uint8_t byte);
void control_escape(Screen *s, uint8_t final);
void control_csi(Screen *s, uint8_t final);

#endif
