/* Feeds and resizes a screen. Chunking must not matter, and a second screen that is fed only the
 * painter's output must show the same: directly, and through a canvas as the UI draws it. */
#include "fuzz.h"
#include "term/canvas.h"
#include "term/painter.h"
#include "term/parser.h"

#include <string.h>

static void check_shape(const Screen *s) {
  assert(s->cursor.y >= 0 && s->cursor.y < s->rows && s->cursor.x >= 0 && s->cursor.x <= s->cols);
  assert(s->top >= 0 && s->top < s->bottom && s->bottom <= s->rows);
  for (int y = -s->history.count; y < s->rows; y++) {
    const Line *line = screen_line(s, y);
    bool wide = false;
    assert(line->length <= s->cols);
    for (int x = 0; x < s->cols; x++) {
      assert(wide == !line_at(line, x).text);
      wide = line_at(line, x).text & WIDE;
    }
    assert(!wide);
  }
}

static void check_cells(const Screen *a, const Screen *b, int first_row, Style compared,
                        bool painted) {
  for (int y = first_row; y < a->rows; y++) {
    const Line *one = screen_line(a, y), *other = screen_line(b, y);
    for (int x = 0; x < a->cols; x++) {
      Cell left = painted ? painter_cell(one, x) : line_at(one, x), right = line_at(other, x);
      assert(left.text == right.text && !((left.style ^ right.style) & compared));
    }
  }
}

static void check_same(const Screen *a, const Screen *b, int first_row, Style compared,
                       bool painted) {
  check_cells(a, b, first_row, compared, painted);
  assert(a->cursor.y == b->cursor.y);
  assert(clamp(a->cursor.x, 0, a->cols - 1) == clamp(b->cursor.x, 0, b->cols - 1));
#define SAME(mode) (a->modes.mode == b->modes.mode)
  assert(SAME(cursor) && SAME(application_cursor) && SAME(application_keypad) && SAME(paste));
  assert(SAME(focus) && SAME(sgr_mouse) && SAME(mouse) && SAME(shape));
}

static void check_paint(Painter *painter, const Screen *s, Screen *viewer, Style compared) {
  size_t size;
  const char *bytes = painter_paint(painter, s, &size);
  assert(is_text(bytes, size, '\033'));
  screen_resize(viewer, s->rows, s->cols);
  parser_feed(viewer, bytes, size);
  assert(viewer->reply_size == 0);
  check_same(s, viewer, 0, compared, true);
  painter_paint(painter, s, &size);
  assert(size == 0);
}

static void check_history(const Screen *s, Style compared) {
  Painter *painter = painter_new(1 << 24);
  Screen *viewer = screen_new(s->rows, s->cols, s->history.count);
  size_t size;
  const char *bytes = painter_history(painter, s, &size);
  parser_feed(viewer, bytes, size);
  assert(viewer->history.count == (s->alternate ? 0 : s->history.count));
  check_cells(s, viewer, -viewer->history.count, compared, true);
  screen_free(viewer);
  painter_free(painter);
}

/* Feeds `split` a byte at a time. It must answer and copy as `whole` just did. */
static void check_answers(const Screen *whole, Screen *split, Input text) {
  size_t answered = 0, copied = 0;
  for (size_t i = 0; i < text.size; i++) {
    parser_feed(split, text.bytes + i, 1);
    assert(memcmp(whole->reply + answered, split->reply, split->reply_size) == 0);
    answered += split->reply_size;
    if (split->copied.size) copied = split->copied.size;
  }
  assert(answered == whole->reply_size && copied == whole->copied.size);
  for (size_t i = 0; i < answered; i++)
    assert(whole->reply[i] >= ' ' || whole->reply[i] == '\033' || whole->reply[i] == '\a');
  assert(is_text(whole->copied.bytes, copied, -1));
  assert(whole->kitty_keys[0] == split->kitty_keys[0] && whole->other_keys == split->other_keys);
}

static void draw(Screen *canvas, const Screen *s, Input text, Input *input) {
  int y = choose(input, 8) - 2, x = choose(input, 16) - 2;
  Rect area = {y, x, choose(input, 8), choose(input, 16)};
  canvas_fill(canvas, area, 0);
  canvas_blit(canvas, area, s, y - 2, x);
  canvas_put(canvas, y, choose(input, 16), text.bytes, text.size, ATTRIBUTE(1), area.cols);
  check_shape(canvas);
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  static const int depths[] = {1 << 24, 256, 16, 0};
  Input input = {bytes, size};
  int colours = depths[choose(&input, 4)], kept = (choose(&input, 4) + 3) % 4;
  Style all = ~(Style)0, compared = colours > 256 ? all : all << 2 * BG;
  Screen *whole = screen_new(5, 12, kept), *split = screen_new(5, 12, kept);
  Screen *canvas = screen_new(5, 12, 0), *viewer = screen_new(5, 12, 0);
  Painter *painter = painter_new(colours);
  bool drawn = choose(&input, 4) == 3;
  while (input.size > 0) {
    if (choose(&input, 4) == 3) {
      int rows = choose(&input, 9), cols = choose(&input, 24);
      screen_resize(whole, rows, cols);
      screen_resize(split, rows, cols);
    }
    Input text = take(&input, (size_t)choose(&input, 128));
    parser_feed(whole, text.bytes, text.size);
    check_answers(whole, split, text);
    check_shape(whole);
    assert(whole->history.count == split->history.count);
    check_same(whole, split, -whole->history.count, all, false);
    Screen *copy = screen_copy(whole);
    check_cells(whole, copy, -copy->history.count, all, false);
    screen_free(copy);
    if (drawn) draw(canvas, whole, text, &input);
    check_paint(painter, drawn ? canvas : whole, viewer, compared);
  }
  check_history(whole, all);
  painter_free(painter);
  screen_free(whole);
  screen_free(split);
  screen_free(canvas);
  screen_free(viewer);
  return 0;
}
