/* What each control character and sequence does: the part of xterm that programs use. */
#include "control.h"

#include <string.h>

/* A sequence as one number, for a switch. */
#define SEQUENCE(prefix, intermediate, final) ((prefix) << 16 | (intermediate) << 8 | (final))
#define IDENTITY "\033[?62;22c"

enum { CELL_HEIGHT = 16, CELL_WIDTH = 8 }; /* in pixels, for programs that ask */

static int param(const Screen *s, int index, int fallback) {
  return index < s->parser.count && s->parser.params[index] ? s->parser.params[index] : fallback;
}

static void set_column(Screen *s, int x) {
  s->cursor.x = clamp(x, 0, s->cols - 1);
}

static void set_row(Screen *s, int y) {
  s->cursor.y =
      s->cursor.origin ? clamp(y + s->top, s->top, s->bottom - 1) : clamp(y, 0, s->rows - 1);
}

static void move_to(Screen *s, int y, int x) {
  set_row(s, y);
  set_column(s, x);
}

/* A margin stops the cursor only from the inside. */
static void move_down(Screen *s, int count, int x) {
  int y = s->cursor.y;
  s->cursor.y =
      clamp(y + count, y >= s->top ? s->top : 0, (y < s->bottom ? s->bottom : s->rows) - 1);
  set_column(s, x);
}

static void tab(Screen *s, int count) {
  int *x = &s->cursor.x;
  while (count > 0 && *x < s->cols - 1) count -= s->tabs[++*x];
  if (count < 0) set_column(s, *x);
  while (count < 0 && *x > 0) count += s->tabs[--*x];
}

static void restore(Screen *s, Cursor saved) {
  s->cursor = saved;
  set_column(s, saved.x);
}

void control_c0(Screen *s, uint8_t byte) {
  if (byte == '\r') {
    s->cursor.x = 0;
  } else if (byte >= '\n' && byte <= '\f') {
    screen_linefeed(s);
    if (s->newline) s->cursor.x = 0;
  } else if (byte == '\b' && s->cursor.x > 0) {
    s->cursor.x--;
  } else if (byte == '\t') {
    tab(s, 1);
  } else if (byte == 0x0e || byte == 0x0f) {
    s->cursor.charset = byte == 0x0e;
  }
}

void control_escape(Screen *s, uint8_t final) {
  uint8_t intermediate = s->parser.intermediate;
  if (intermediate == '(' || intermediate == ')')
    s->cursor.drawing[intermediate == ')'] = final == '0';
  switch (SEQUENCE(0, intermediate, final)) {
  case '7': s->saved = s->cursor; break;
  case '8': restore(s, s->saved); break;
  case '=':
  case '>': s->modes.application_keypad = final == '='; break;
  case 'D': screen_linefeed(s); break;
  case 'E':
    s->cursor.x = 0;
    screen_linefeed(s);
    break;
  case 'H': s->tabs[clamp(s->cursor.x, 0, s->cols - 1)] = true; break;
  case 'M':
    if (s->cursor.y == s->top)
      screen_scroll(s, s->top, -1, false);
    else if (s->cursor.y > 0)
      s->cursor.y--;
    break;
  case 'Z': screen_reply(s, IDENTITY); break;
  case 'c': screen_reset(s); break;
  case SEQUENCE(0, '#', '8'):
    for (int y = 0; y < s->rows; y++) line_clear(s->lines[y], (Cell){'E', 0});
    s->cursor.x = s->cursor.y = s->top = 0;
    s->bottom = s->rows;
    break;
  default: break;
  }
}

/* The private modes that are a plain switch. */
static bool *flag(Screen *s, int mode) {
  switch (mode) {
  case 1: return &s->modes.application_cursor;
  case 6: return &s->cursor.origin;
  case 7: return &s->wrap;
  case 25: return &s->modes.cursor;
  case 66: return &s->modes.application_keypad;
  case 1004: return &s->modes.focus;
  case 1006: return &s->modes.sgr_mouse;
  case 2004: return &s->modes.paste;
  default: return NULL;
  }
}

static void use_alternate(Screen *s, bool on, bool with_cursor) {
  if (on == s->alternate) return;
  screen_switch(s, on);
  s->page++;
  if (on) {
    s->primary = s->cursor;
    s->kitty_keys[1] = 0;
    for (int y = 0; y < s->rows; y++) line_clear(s->lines[y], BLANK);
  } else if (with_cursor) {
    restore(s, s->primary);
  }
}

static void set_private(Screen *s, int mode, bool on) {
  bool *value = flag(s, mode);
  if (value) *value = on;
  if (mode == 6) move_to(s, 0, 0);
  if (mode == 47 || mode == 1047 || mode == 1049) use_alternate(s, on, mode == 1049);
  if (mode == 1000 || mode == 1002 || mode == 1003) s->modes.mouse = on ? mode : 0;
  if (mode == 1048 && on) s->saved = s->cursor;
  if (mode == 1048 && !on) restore(s, s->saved);
}

static void set_modes(Screen *s, bool on) {
  for (int i = 0; i < s->parser.count; i++) {
    int mode = s->parser.params[i];
    if (s->parser.prefix)
      set_private(s, mode, on);
    else if (mode == 4)
      s->insert = on;
    else if (mode == 20)
      s->newline = on;
  }
}

static void report_mode(Screen *s, int mode) {
  enum { UNKNOWN, SET, RESET };
  bool private = s->parser.prefix, tracking = s->modes.mouse == mode;
  const bool *value = private ? flag(s, mode) : mode == 4 ? &s->insert : NULL;
  if (!private && mode == 20) value = &s->newline;
  if (private && (mode == 47 || mode == 1047 || mode == 1049)) value = &s->alternate;
  if (private && (mode == 1000 || mode == 1002 || mode == 1003)) value = &tracking;
  screen_reply(s, "\033[%s%d;%d$y", private ? "?" : "", mode,
               !value   ? UNKNOWN
               : *value ? SET
                        : RESET);
}

static void report_status(Screen *s, int which) {
  uint32_t rgb = s->background;
  bool light = 3 * (rgb >> 16) + 6 * (rgb >> 8 & 255) + (rgb & 255) > 1275;
  if (which == 5) screen_reply(s, "\033[0n");
  if (which == 6)
    screen_reply(s, "\033[%s%d;%dR", s->parser.prefix ? "?" : "",
                 clamp(s->cursor.y - (s->cursor.origin ? s->top : 0), 0, s->rows) + 1,
                 clamp(s->cursor.x + 1, 1, s->cols));
  if (which == 996) screen_reply(s, "\033[?997;%dn", light ? 2 : 1);
}

static void report_window(Screen *s, int which) {
  if (which == 11) screen_reply(s, "\033[1t");
  if (which == 13) screen_reply(s, "\033[3;0;0t");
  if (which == 14 || which == 15)
    screen_reply(s, "\033[%d;%d;%dt", which - 10, s->rows * CELL_HEIGHT, s->cols * CELL_WIDTH);
  if (which == 16) screen_reply(s, "\033[6;%d;%dt", CELL_HEIGHT, CELL_WIDTH);
  if (which == 18 || which == 19) screen_reply(s, "\033[%d;%d;%dt", which - 10, s->rows, s->cols);
}

/* kitty's keyboard protocol: push, pop, set or ask. */
static void kitty_keys(Screen *s, int value) {
  enum { ASSIGN = 1, ADD, REMOVE };
  uint32_t *stack = &s->kitty_keys[s->alternate], bit = value & 1;
  int how = param(s, 1, ASSIGN), count = param(s, 0, 1);
  switch (s->parser.prefix) {
  case '>': *stack = *stack << 1 | bit; break;
  case '<': *stack = count < 32 ? *stack >> count : 0; break;
  case '=':
    *stack = how == REMOVE ? *stack & ~bit : (how == ADD ? *stack : *stack & ~1U) | bit;
    break;
  default: screen_reply(s, "\033[?%uu", *stack & 1);
  }
}

static void erase_in_line(Screen *s, int part) {
  int x = s->cursor.x, to = part == 1 ? clamp(x + 1, 0, s->cols) : s->cols;
  if (part <= 2) line_fill(s->lines[s->cursor.y], part == 0 ? x : 0, to, s->cols, screen_blank(s));
}

static void erase_in_display(Screen *s, int part) {
  s->page += part == 2 || (part == 0 && s->cursor.y == 0);
  erase_in_line(s, part);
  if (part == 0 || part == 2) screen_erase(s, s->cursor.y + (s->cursor.x > 0), s->rows);
  if (part == 1 || part == 2) screen_erase(s, 0, s->cursor.y);
  if (part == 3) history_clear(&s->history);
}

static void delete_lines(Screen *s, int count) {
  if (s->cursor.y >= s->top && s->cursor.y < s->bottom) screen_scroll(s, s->cursor.y, count, false);
}

static void set_region(Screen *s, int top, int bottom) {
  if (bottom > s->rows) bottom = s->rows;
  if (top + 1 >= bottom) return;
  s->top = top;
  s->bottom = bottom;
  move_to(s, 0, 0);
}

/* Stops at the end of the row, so that a few bytes cannot ask for much work. */
static void repeat(Screen *s, int count) {
  if (!s->last) return;
  count = clamp(count, 0, (s->cols - s->cursor.x) / char_width(s->last));
  bool insert = s->insert;
  if (insert)
    line_shift(s->lines[s->cursor.y], s->cursor.x, count * char_width(s->last), s->cols, BLANK);
  s->insert = false;
  while (count-- > 0) screen_char(s, s->last);
  s->insert = insert;
}

static void clear_tabs(Screen *s, int which) {
  if (which == 0) s->tabs[clamp(s->cursor.x, 0, s->cols - 1)] = false;
  if (which == 3) memset(s->tabs, 0, sizeof s->tabs);
}

void control_csi(Screen *s, uint8_t final) {
  Line *line = s->lines[s->cursor.y];
  int x = s->cursor.x, which = param(s, 0, 0), n = param(s, 0, 1);
  switch (SEQUENCE(s->parser.prefix, s->parser.intermediate, final)) {
  case 'A': move_down(s, -n, x); break;
  case 'B':
  case 'e': move_down(s, n, x); break;
  case 'C':
  case 'a': set_column(s, x + n); break;
  case 'D': set_column(s, x - n); break;
  case 'E': move_down(s, n, 0); break;
  case 'F': move_down(s, -n, 0); break;
  case 'G':
  case '`': set_column(s, n - 1); break;
  case 'H':
  case 'f': move_to(s, n - 1, param(s, 1, 1) - 1); break;
  case 'd': set_row(s, n - 1); break;
  case 'I': tab(s, n); break;
  case 'Z': tab(s, -n); break;
  case 'g': clear_tabs(s, which); break;
  case 'J':
  case SEQUENCE('?', 0, 'J'): erase_in_display(s, which); break;
  case 'K':
  case SEQUENCE('?', 0, 'K'): erase_in_line(s, which); break;
  case 'X': line_fill(line, x, clamp(x + n, 0, s->cols), s->cols, screen_blank(s)); break;
  case '@': line_shift(line, x, n, s->cols, screen_blank(s)); break;
  case 'P': line_shift(line, x, -n, s->cols, screen_blank(s)); break;
  case 'L': delete_lines(s, -n); break;
  case 'M': delete_lines(s, n); break;
  case 'S': screen_scroll(s, s->top, n, true); break;
  case 'T': screen_scroll(s, s->top, -n, false); break;
  case 'b': repeat(s, n); break;
  case 'r': set_region(s, n - 1, param(s, 1, s->rows)); break;
  case 's': s->saved = s->cursor; break;
  case 'u': restore(s, s->saved); break;
  case 'h':
  case 'l':
  case SEQUENCE('?', 0, 'h'):
  case SEQUENCE('?', 0, 'l'): set_modes(s, final == 'h'); break;
  case SEQUENCE(0, ' ', 'q'): s->modes.shape = which <= 6 ? which : 0; break;
  case SEQUENCE(0, '!', 'p'): screen_soft_reset(s); break;
  case SEQUENCE(0, '$', 'p'):
  case SEQUENCE('?', '$', 'p'): report_mode(s, which); break;
  case SEQUENCE('?', 0, 'n'):
  case 'n': report_status(s, which); break;
  case 'c':
    if (which == 0) screen_reply(s, IDENTITY);
    break;
  case SEQUENCE('>', 0, 'c'):
    if (which == 0) screen_reply(s, "\033[>1;10;0c");
    break;
  case SEQUENCE('=', 0, 'c'): screen_reply(s, "\033P!|00000000\033\\"); break;
  case SEQUENCE('>', 0, 'q'): screen_reply(s, "\033P>|hh\033\\"); break;
  case SEQUENCE('?', 0, 'S'): screen_reply(s, "\033[?%d;3;0S", which); break; /* no graphics */
  case 't': report_window(s, which); break;
  case SEQUENCE('>', 0, 'u'):
  case SEQUENCE('<', 0, 'u'):
  case SEQUENCE('=', 0, 'u'):
  case SEQUENCE('?', 0, 'u'): kitty_keys(s, which); break;
  case SEQUENCE('>', 0, 'm'):
  case SEQUENCE('>', 0, 'n'):
    if (which == 4 || which == 0) s->other_keys = (uint32_t)clamp(param(s, 1, 0), 0, 2);
    break;
  case SEQUENCE('?', 0, 'm'):
    if (which == 4) screen_reply(s, "\033[>4;%um", s->other_keys);
    break;
  default: break;
  }
}
