/* Feeds a program's output to a screen. */
#ifndef HH_TERM_PARSER_H
#define HH_TERM_PARSER_H

#include "screen.h"

/* Leaves the answers to the program's queries in `reply`, and its last OSC 52 in `copied`, until
 * the next feed. */
void parser_feed(Screen *s, const char *bytes, size_t size);

#endif
