// Typing on the desktop from a touch screen, whose keyboard opens only for a text field.
import { button, dialog, h } from "../dom.js";

const KEYSYMS = { Backspace: 0xff08, Tab: 0xff09, Enter: 0xff0d, Esc: 0xff1b };
const LATIN_1_END = 0x100;
const UNICODE_KEYSYMS = 0x1000000; // X11 numbers any other character from here

/** @param {(keysym: number) => void} press */
export function showTyping(press) {
  const text = h("input", { autofocus: true, autocapitalize: "none", autocorrect: "off", spellcheck: "false" });

  /** @param {number} [last] a key to press after the text */
  function send(last) {
    for (const letter of text.value) {
      const point = letter.codePointAt(0) ?? 0;
      press(point < LATIN_1_END ? point : UNICODE_KEYSYMS + point);
    }
    if (last) press(last);
    box.close();
  }

  const keys = Object.entries(KEYSYMS).map(([name, keysym]) => button(name, () => send(keysym)));
  const box = dialog(
    "Type on the desktop",
    h(
      "form",
      { submit: (event) => (event.preventDefault(), send()) },
      h("label", {}, "Text", text),
      h("button", { class: "button primary" }, "Type it"),
      h(
        "div",
        { class: "keys", role: "group", "aria-label": "Keys" },
        h("small", {}, "Or type it, and then press"),
        ...keys,
      ),
    ),
  );
}
