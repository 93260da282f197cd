/* OSC and DCS strings. Those that count are a shell's marks, a copy, and queries; titles, links
 * and images are dropped. */
#include "osc.h"

#include <stdlib.h>
#include <string.h>

enum { SHORT_STRING = 4096, FOREGROUND = 10, BACKGROUND, CURSOR };

void osc_add(Screen *s, uint8_t byte) {
  String *string = &s->string;
  if (string->size + 1 >= string->capacity) {
    bool copy = string->size > 3 && memcmp(string->bytes, "52;", 3) == 0;
    string->cut = string->capacity >= (copy ? MAX_COPY : SHORT_STRING);
    if (string->cut) return;
    string->capacity = string->capacity ? string->capacity * 2 : 64;
    string->bytes = term_alloc(string->bytes, string->capacity);
  }
  string->bytes[string->size++] = (char)byte;
  string->bytes[string->size] = '\0';
}

/* Moves past `start`, if the text has it there. */
static bool skip(char **at, const char *start) {
  bool found = strncmp(*at, start, strlen(start)) == 0;
  if (found) *at += strlen(start);
  return found;
}

static void reply_colour(Screen *s, const char *kind, unsigned long which, uint32_t rgb,
                         const char *end) {
  screen_reply(s, "\033]%s%lu;rgb:%04x/%04x/%04x%s", kind, which, (rgb >> 16) * 0x101,
               (rgb >> 8 & 255) * 0x101, (rgb & 255) * 0x101, end);
}

/* A program that asks for the clipboard is told that it is empty. */
static void clipboard(Screen *s, const char *at, const char *end) {
  const char *data = strchr(at, ';');
  if (data && data[1] == '?') {
    screen_reply(s, "\033]52;c;%s", end);
  } else if (data) {
    string_clear(&s->copied);
    s->copied = s->string;
    s->string = (String){0};
  }
}

/* A program that died with extended keys on must not leave them to the shell. */
static void mark(Screen *s, bool busy) {
  if (s->busy && !busy) s->kitty_keys[0] = s->other_keys = 0;
  s->busy = busy;
}

void osc_finish(Screen *s, const char *end) {
  if (!s->string.size) return;
  char *at;
  unsigned long code = strtoul(s->string.bytes, &at, 10);
  if (code == 133 && (skip(&at, ";A") || skip(&at, ";C"))) {
    mark(s, at[-1] == 'C');
    s->jobs = skip(&at, ";jobs");
  }
  while (code == 4 && skip(&at, ";")) {
    unsigned long index = strtoul(at, &at, 10);
    if (skip(&at, ";?") && index < 256)
      reply_colour(s, "4;", index, palette_rgb((uint32_t)index), end);
  }
  for (; code >= FOREGROUND && code <= CURSOR && skip(&at, ";?"); code++)
    reply_colour(s, "", code, code == BACKGROUND ? s->background : s->foreground, end);
  if (code == 52 && skip(&at, ";")) clipboard(s, at, end);
}

/* DECRQSS and XTGETTCAP get the answer for a setting that is not known. */
void osc_finish_dcs(Screen *s) {
  char *at = s->string.bytes;
  if (at && (skip(&at, "$q") || skip(&at, "+q"))) screen_reply(s, "\033P0%cr\033\\", at[-2]);
}
