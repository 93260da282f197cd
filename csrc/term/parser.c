/* Splits a program's output into text and control sequences. */
#include "parser.h"
#include "control.h"
#include "osc.h"
#include "sgr.h"

enum { GROUND, ESCAPE, CSI, BAD_CSI, OSC, DCS, STRING };
enum { BEL = 0x07, CAN = 0x18, SUB = 0x1a, ESC = 0x1b, DEL = 0x7f, MAX_VALUE = 65535 };

/* The DEC line-drawing set, from '`' to '~'. */
static const uint_least16_t drawing[] = u"◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

static bool printable(uint8_t byte) {
  return byte >= ' ' && byte < DEL;
}

static void start_character(Screen *s, uint8_t byte) {
  static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
  Parser *p = &s->parser;
  if (byte < 0xc2 || byte > 0xf4) {
    screen_char(s, REPLACEMENT);
    return;
  }
  p->missing = 1 + (byte >= 0xe0) + (byte >= 0xf0);
  p->partial = byte & (0x3f >> p->missing);
  p->least = least[p->missing];
}

/* Returns whether the byte belonged to the character. */
static bool continue_character(Screen *s, uint8_t byte) {
  Parser *p = &s->parser;
  if ((byte & 0xc0) != 0x80) {
    p->missing = 0;
    screen_char(s, REPLACEMENT);
    return false;
  }
  uint32_t c = p->partial = p->partial << 6 | (byte & 0x3f);
  if (--p->missing == 0) screen_char(s, c < p->least || c > 0x10ffff ? REPLACEMENT : c);
  return true;
}

static const uint8_t *text(Screen *s, const uint8_t *at, const uint8_t *end) {
  if (s->cursor.drawing[s->cursor.charset]) {
    screen_char(s, *at >= '`' ? drawing[*at - '`'] : *at);
    return at + 1;
  }
  const uint8_t *start = screen_append(s, at, end);
  for (at = start; at < end && printable(*at);) at++;
  if (at > start) screen_ascii(s, start, (size_t)(at - start));
  return at;
}

/* No sequence that we know has two intermediates, so a second one spoils it. */
static void intermediate(Parser *p, uint8_t byte) {
  p->intermediate = p->intermediate ? DEL : byte;
}

static void start_csi(Parser *p) {
  p->state = CSI;
  p->count = p->params[0] = p->prefix = p->intermediate = 0;
  p->joined = 0;
}

static void escape(Screen *s, uint8_t byte) {
  Parser *p = &s->parser;
  if (byte < '0') {
    intermediate(p, byte);
  } else if (!p->intermediate && byte == '[') {
    start_csi(p);
  } else if (!p->intermediate && (byte == ']' || byte == 'P')) {
    p->state = byte == ']' ? OSC : DCS;
    string_clear(&s->string);
  } else if (!p->intermediate && (byte == 'X' || byte == '^' || byte == '_' || byte == 'k')) {
    p->state = STRING;
  } else {
    p->state = GROUND;
    if (byte == '\\' && p->ended == OSC) osc_finish(s, "\033\\");
    if (byte == '\\' && p->ended == DCS) osc_finish_dcs(s);
    control_escape(s, byte);
  }
}

/* Reads digits and semicolons, of which nearly every sequence consists. A parameter may have begun
 * in an earlier feed. */
static const uint8_t *parameters(Parser *p, const uint8_t *at, const uint8_t *end) {
  int count = p->count, value = p->params[count];
  for (; at < end; at++) {
    if (*at >= '0' && *at <= '9') {
      value = value * 10 + (*at - '0');
      if (value > MAX_VALUE) value = MAX_VALUE;
    } else if (*at == ';') {
      p->params[count] = value;
      count += count < MAX_PARAMS;
      value = 0;
    } else {
      break;
    }
  }
  p->params[count] = value;
  p->count = count;
  return at;
}

static const uint8_t *csi(Screen *s, const uint8_t *at, const uint8_t *end) {
  Parser *p = &s->parser;
  while ((at = parameters(p, at, end)) < end && printable(*at)) {
    uint8_t byte = *at++;
    if (byte >= '@') {
      if (p->count < MAX_PARAMS) p->count++;
      p->state = GROUND;
      if (byte == 'm' && !p->prefix && !p->intermediate)
        sgr_apply(s); /* by far the commonest */
      else
        control_csi(s, byte);
      break;
    } else if (byte == ':') {
      if (p->count < MAX_PARAMS) p->count++;
      p->params[p->count] = 0;
      p->joined |= (uint64_t)1 << p->count;
    } else if (byte < '0') {
      intermediate(p, byte);
    } else if (p->count == 0 && p->params[0] == 0 && !p->prefix) {
      p->prefix = byte;
    } else {
      p->state = BAD_CSI;
      break;
    }
  }
  return at;
}

/* ESC [ m or ESC [ 0 m, which is half of the sequences in coloured output. Returns its length. */
static int plain_pen(const uint8_t *at, const uint8_t *end) {
  if (end - at < 4) return 0;
  return at[2] == 'm' ? 3 : at[2] == '0' && at[3] == 'm' ? 4 : 0;
}

static void other_byte(Screen *s, uint8_t byte) {
  Parser *p = &s->parser;
  if (byte == ESC) {
    p->ended = p->state;
    p->state = ESCAPE;
    p->intermediate = 0;
  } else if (byte == CAN || byte == SUB || (byte == BEL && p->state == OSC)) {
    if (byte == BEL) osc_finish(s, "\a");
    p->state = GROUND;
  } else if (byte < ' ' && p->state < OSC) {
    control_c0(s, byte);
  } else if (byte > DEL && p->state == GROUND) {
    start_character(s, byte);
  }
}

void parser_feed(Screen *s, const char *bytes, size_t size) {
  const uint8_t *at = (const uint8_t *)bytes, *end = at + size;
  Parser *p = &s->parser;
  s->reply_size = 0;
  string_clear(&s->copied);
  while (at < end) {
    if (p->missing) {
      at += continue_character(s, *at);
    } else if (*at == ESC && end - at > 1 && at[1] == '[') { /* a short cut past ESCAPE */
      int length = plain_pen(at, end);
      if (length) {
        s->cursor.pen = 0;
        p->state = GROUND;
        at += length;
      } else {
        start_csi(p);
        at = csi(s, at + 2, end);
      }
    } else if (!printable(*at)) {
      other_byte(s, *at++);
    } else if (p->state == GROUND) {
      at = text(s, at, end);
    } else if (p->state == CSI) {
      at = csi(s, at, end);
    } else if (p->state == ESCAPE) {
      escape(s, *at++);
    } else if (p->state == OSC || p->state == DCS) {
      osc_add(s, *at++);
    } else if (*at++ >= '@' && p->state == BAD_CSI) {
      p->state = GROUND;
    }
  }
}
