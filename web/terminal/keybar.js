// The keys that a phone's keyboard lacks.
import { h } from "../dom.js";

/** @import { Terminal } from "../npm/@xterm/xterm/lib/xterm.mjs" */

const ARROWS = [
  ["←", "Left", "D"],
  ["↓", "Down", "B"],
  ["↑", "Up", "A"],
  ["→", "Right", "C"],
];

export class KeyBar {
  /** The word that the phone's keyboard is composing, which the terminal has not had yet. */ #word = "";
  #control;
  #terminal;

  /**
   * @param {Terminal} terminal
   * @param {HTMLElement} box the element that it is in
   */
  constructor(terminal, box) {
    this.#terminal = terminal;
    box.addEventListener("compositionupdate", ({ data }) => (this.#word = data));
    box.addEventListener("compositionend", () => (this.#word = ""));
    box.addEventListener("input", () => this.#held && this.#sendWord(), { capture: true });
    /** @type {(label: string, name: string, press: () => unknown) => HTMLElement} */
    const key = (label, name, press) => {
      const click = () => (this.#sendWord(), press(), terminal.focus());
      // Taking the focus would close the phone's keyboard.
      const mousedown = (/** @type {Event} */ event) => event.preventDefault();
      return h("button", { "aria-label": name, "data-repeats": name !== "Ctrl", click, mousedown }, label);
    };
    /** @param {string} letter */
    const arrow = (letter) => {
      const lead = this.#held ? "[1;5" : terminal.modes.applicationCursorKeysMode ? "O" : "[";
      this.#held = false;
      terminal.input(`\x1b${lead}${letter}`);
    };
    this.#control = key("Ctrl", "Ctrl", () => (this.#held = !this.#held));
    this.#held = false;
    this.element = h(
      "div",
      { class: "keybar", role: "group", "aria-label": "Keys" },
      key("Esc", "Esc", () => terminal.input("\x1b")),
      this.#control,
      key("Tab", "Tab", () => terminal.input("\t")),
      ...ARROWS.map(([label, name, letter]) => key(label, name, () => arrow(letter))),
    );
  }

  get #held() {
    return this.#control.ariaPressed === "true";
  }

  set #held(held) {
    this.#control.ariaPressed = String(held);
  }

  /** Only a loss of focus makes a keyboard let go of its word. xterm.js then forgets it, so it is sent from here. */
  #sendWord() {
    const word = this.#word;
    if (!word) return;
    this.#word = "";
    this.#terminal.blur();
    this.#terminal.focus();
    this.#terminal.input(word);
  }

  /**
   * Applies Ctrl, if it was pressed, to this one key.
   * @param {string} text
   */
  modified(text) {
    const isReport = text.startsWith("\x1b["); // of the focus or the mouse
    if (!this.#held || isReport) return text;
    this.#held = false;
    return /^[ @-_a-z]$/.test(text) ? String.fromCharCode(text.charCodeAt(0) & 0x1f) : text;
  }
}
