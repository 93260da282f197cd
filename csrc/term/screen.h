/* The terminal model: a screen that is fed a program's output. It trusts none of it. */
#ifndef HH_TERM_SCREEN_H
#define HH_TERM_SCREEN_H

#include "history.h"

enum {
  MAX_ROWS = 500,
  MIN_COLS = 2, /* a wide character must fit */
  MAX_SCROLLBACK = 100000,
  MAX_PARAMS = 32,    /* of one sequence; the rest are ignored */
  MAX_REPLY = 4096,   /* bytes of answers to one feed; further queries go unanswered */
  MAX_COPY = 1 << 19, /* bytes of an OSC 52 string */
};

/* What a viewer's terminal must know besides the cells. */
typedef struct {
  bool cursor, application_cursor, application_keypad, paste, focus, sgr_mouse;
  int mouse; /* 0, or the mode that tracks it: 1000, 1002 or 1003 */
  int shape; /* of the cursor, as in DECSCUSR */
} Modes;

typedef struct {
  int x, y; /* x equals the width once the last column is written: the next character wraps */
  Style pen;
  bool origin, drawing[2]; /* whether G0 and G1 hold the line-drawing set */
  int charset;
} Cursor;

typedef struct {
  int state;
  int params[MAX_PARAMS + 1], count; /* the spare one takes the overflow */
  uint64_t joined;                   /* bit N: a colon came before parameter N */
  uint8_t prefix, intermediate;
  uint32_t partial, least; /* a UTF-8 character so far, and the least that its length may encode */
  int missing;
  int ended; /* the state that the last ESC broke off */
} Parser;

/* The printable ASCII of an OSC or DCS string, ending in a NUL unless it is empty. */
typedef struct {
  char *bytes;
  size_t size, capacity;
  bool cut;
} String;

typedef struct {
  int rows, cols;
  Line **lines, **hidden; /* the rows shown, and those of the other buffer */
  History history;        /* the lines that scrolled off */
  int64_t scrolled;       /* how many lines ever did */
  int64_t page;    /* goes up whenever the program clears the screen or switches to the other */
  int top, bottom; /* the scroll region; `bottom` is the row after it */
  Cursor cursor, saved, primary;
  Modes modes;
  bool alternate, wrap, insert, newline;
  bool busy; /* the shell has marked the start of a command, and no prompt since */
  bool jobs; /* its last mark said that it has jobs in the background */
  bool tabs[MAX_COLS];
  uint32_t last; /* the character that REP repeats */
  uint32_t
      kitty_keys[2];   /* for each buffer, a stack of bits: "disambiguate" is the one flag kept */
  uint32_t other_keys; /* xterm's modifyOtherKeys */
  uint32_t foreground, background; /* what a program that asks is told */
  Parser parser;
  String string, copied;
  size_t reply_size;
  char reply[MAX_REPLY];
} Screen;

/* Sizes out of range are clamped. */
Screen *screen_new(int rows, int cols, int scrollback);
void screen_free(Screen *s);

/* Rewraps the primary buffer and its scrollback, and crops the alternate one. */
void screen_resize(Screen *s, int rows, int cols);

/* Clears the screen and every mode. The scrollback stays. */
void screen_reset(Screen *s);

/* Row `y`, from -history.count to rows - 1. One of the scrollback is valid until the next call. */
Line *screen_line(const Screen *s, int y);

/* A new screen with the same rows and cursor, and the scrollback unless the alternate one shows. */
Screen *screen_copy(const Screen *s);

/* The rest is for the files that carry out a program's output. */

/* What erasing leaves: a space in the pen's background. */
static inline Cell screen_blank(const Screen *s) {
  return (Cell){' ', s->cursor.pen & (Style)COLOUR_MASK << BG};
}

/* Writes printable ASCII from `at` on, as far as that is quick, and returns where it stopped. */
const uint8_t *screen_append(Screen *s, const uint8_t *at, const uint8_t *end);
void screen_ascii(Screen *s, const uint8_t *text, size_t size);
void screen_char(Screen *s, uint32_t c);
void screen_linefeed(Screen *s);

/* Scrolls the rows from `top` to the region's end up, or down if `count` is negative. */
void screen_scroll(Screen *s, int top, int count, bool remember);

void screen_erase(Screen *s, int from_row, int to_row);
void screen_switch(Screen *s, bool alternate);
void screen_soft_reset(Screen *s);

/* Answers hold numbers and fixed words, so a program cannot make the terminal type its own. */
__attribute__((format(printf, 2, 3))) void screen_reply(Screen *s, const char *format, ...);

void string_clear(String *string);

#endif
