/* Select Graphic Rendition: the sequence that sets colours and attributes. */
#include "sgr.h"

/* Reads the colour after a 38, 48 or 58, written as 5;N, 2;R;G;B, or the same with colons and an
 * optional colour space. Returns how many of the `count` values it took. */
static int extended(const int *values, int count, bool colons, uint32_t *colour) {
  if (count >= 2 && values[0] == 5) {
    if (values[1] < 256) *colour = COLOUR_INDEX | (uint32_t)values[1];
    return 2;
  }
  if (count >= 4 && values[0] == 2) {
    const int *rgb = values + (colons && count > 4 ? 2 : 1);
    if ((rgb[0] | rgb[1] | rgb[2]) < 256)
      *colour = COLOUR_RGB | (uint32_t)(rgb[0] << 16 | rgb[1] << 8 | rgb[2]);
    return 4;
  }
  return count;
}

static Style simple(Style pen, int code) {
  if (code == 0) return 0;
  if (code < 10) return pen | ATTRIBUTE(code == 6 ? 5 : code);
  if (code == 21) return pen | ATTRIBUTE(4);
  if (code == 22) return pen & ~(ATTRIBUTE(1) | ATTRIBUTE(2));
  if (code > 22 && code < 30) return pen & ~ATTRIBUTE(code - 20);
  uint32_t digit = (uint32_t)code % 10;
  if (code >= 30 && code < 50)
    return style_with(pen, code < 40 ? FG : BG, digit == 9 ? 0 : COLOUR_INDEX | digit);
  if (code >= 90 && code < 108 && digit < 8)
    return style_with(pen, code < 100 ? FG : BG, COLOUR_INDEX | (8 + digit));
  return pen;
}

void sgr_apply(Screen *s) {
  const Parser *p = &s->parser;
  Style pen = s->cursor.pen;
  for (int i = 0; i < p->count;) {
    int code = p->params[i++], parts = 0;
    while (p->joined && i + parts < p->count && p->joined >> (i + parts) & 1) parts++;
    if (code == 38 || code == 48 || code == 58) {
      int side = code == 38 ? FG : BG;
      uint32_t colour = style_colour(pen, side);
      int taken = extended(p->params + i, parts ? parts : p->count - i, parts > 0, &colour);
      if (code != 58) pen = style_with(pen, side, colour); /* underlines keep the text's colour */
      if (!parts) parts = taken;
    } else {
      pen = simple(pen, code == 4 && parts && p->params[i] == 0 ? 24 : code);
    }
    i += parts;
  }
  s->cursor.pen = pen;
}
