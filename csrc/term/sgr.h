/* The sequence that sets colours and attributes. */
#ifndef HH_TERM_SGR_H
#define HH_TERM_SGR_H

#include "screen.h"

void sgr_apply(Screen *s);

#endif
