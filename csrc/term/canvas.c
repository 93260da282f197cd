/* Text, fills and copies on a screen that serves as a canvas. */
#include "canvas.h"

#include <utf8proc.h>

/* Reads one character and returns its length. */
static size_t next(const char *text, size_t size, uint32_t *c) {
  int32_t value;
  utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)size, &value);
  *c = length > 0 ? (uint32_t)value : REPLACEMENT;
  return length > 0 ? (size_t)length : 1;
}

size_t text_fit(const char *text, size_t size, int limit, int *width) {
  size_t at = 0;
  for (*width = 0; at < size;) {
    uint32_t c;
    size_t length = next(text + at, size - at, &c);
    int columns = clamp(char_width(c), 0, 2);
    if (columns > limit - *width) break;
    *width += columns;
    at += length;
  }
  return at;
}

int canvas_put(Screen *canvas, int y, int x, const char *text, size_t size, Style style,
               int limit) {
  if (y < 0 || y >= canvas->rows || x < 0 || x >= canvas->cols) return 0;
  int width, done = 0;
  size = text_fit(text, size, clamp(limit, 0, canvas->cols - x), &width);
  Cell *cells = line_open(canvas->lines[y], x, x + width);
  for (size_t at = 0; at < size;) {
    uint32_t c;
    at += next(text + at, size - at, &c);
    int columns = char_width(c);
    if (columns == 0 && done > 0) line_mark(canvas->lines[y], x + done, c);
    if (columns > 0) cells[done++] = (Cell){columns == 2 ? c | WIDE : c, style};
    if (columns == 2) cells[done++] = (Cell){0, style};
  }
  return width;
}

static Rect clip(const Screen *canvas, Rect area) {
  int y = clamp(area.y, 0, canvas->rows), x = clamp(area.x, 0, canvas->cols);
  return (Rect){y, x, clamp(area.y + area.rows, y, canvas->rows) - y,
                clamp(area.x + area.cols, x, canvas->cols) - x};
}

void canvas_fill(Screen *canvas, Rect area, Style style) {
  area = clip(canvas, area);
  for (int y = area.y; y < area.y + area.rows; y++)
    line_fill(canvas->lines[y], area.x, area.x + area.cols, canvas->cols, (Cell){' ', style});
}

void canvas_blit(Screen *canvas, Rect area, const Screen *from, int y, int x) {
  area = clip(canvas, area);
  x = clamp(x, 0, from->cols);
  for (int row = 0; row < area.rows && area.cols > 0; row++, y++) {
    const Line *source = y >= -from->history.count && y < from->rows ? screen_line(from, y) : NULL;
    uint64_t stamp = source ? source->stamp : UINT64_MAX;
    Line *line = canvas->lines[area.y + row];
    if (line->source == stamp) continue;
    int used = source ? clamp(line_used(source, from->cols, BLANK) - x, 0, area.cols) : 0;
    line_fill(line, area.x + used, area.x + area.cols, canvas->cols, BLANK);
    Cell *cells = line_open(line, area.x, area.x + used);
    for (int i = 0; i < used; i++) cells[i] = line_at(source, x + i);
    if (used && !cells->text) cells->text = ' ';
    if (used && cells[used - 1].text & WIDE) cells[used - 1].text = ' ';
    line->source = stamp;
  }
}
