// An xterm.js terminal in the page's colours. The room decides its rows and columns; it shrinks its font to fit.
import { h, narrow } from "../dom.js";
import { Unicode11Addon } from "../npm/@xterm/addon-unicode11/lib/addon-unicode11.mjs";
import { Terminal } from "../npm/@xterm/xterm/lib/xterm.mjs";
import { isDark, onTheme } from "../theme.js";
import { onGestures, showText } from "./touch.js";

const FONT_PIXELS = narrow.matches ? 12 : 14;
const SMALLEST_FONT_PIXELS = 9; // past this, it scrolls
const COLOURS = ["Black", "Red", "Green", "Yellow", "Blue", "Magenta", "Cyan", "White"];
const PALETTES = {
  light: {
    background: "#ffffff",
    foreground: "#1f2726",
    cursor: "#0d7d6c",
    selectionBackground: "#bfe6de",
    usual: ["#1f2726", "#c2352f", "#1c7c3c", "#8a6400", "#1f62c9", "#9040b8", "#0b7a86", "#c9cfce"],
    bright: ["#66716f", "#d9463f", "#238f47", "#a17500", "#3576dd", "#a455cc", "#0f8d9b", "#f2f4f3"],
  },
  dark: {
    background: "#0e1313",
    foreground: "#dbe3e1",
    cursor: "#4fd1b8",
    selectionBackground: "#27514a",
    usual: ["#232c2b", "#f2837b", "#7bd590", "#e5c274", "#7fb2f7", "#cfa0f2", "#66cfd9", "#c5cecc"],
    bright: ["#778583", "#ffa099", "#9be8ac", "#f4d792", "#a3c9ff", "#e0bcfa", "#8ee3eb", "#ffffff"],
  },
};

function theme() {
  const { usual, bright, ...rest } = PALETTES[isDark() ? "dark" : "light"];
  const named = COLOURS.flatMap((name, index) => [
    [name.toLowerCase(), usual[index]],
    [`bright${name}`, bright[index]],
  ]);
  return { ...rest, cursorAccent: rest.background, ...Object.fromEntries(named) };
}

/** @param {string} b64 */
export function decode(b64) {
  const letters = atob(b64);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  return bytes;
}

export class Screen {
  element = h("div", { class: "screen" });
  /** Called when the space for it has changed. */ onSpace = () => {};
  /** Called with the lines that a finger has dragged, once its own scrolling is used up. Back is negative. */
  /** @type {(lines: number) => void} */ onSwipe = () => {};
  /** Even the smallest font is too large for its space. */ #overflows = false;
  /** The reader has not scrolled away from the cursor. */ #follows = true;
  /** Pixels of a cell, in the font's full size. */ #cell = { width: 0, height: 0 };
  #space = { width: 0, height: 0 };
  #wantsFocus = false;
  #observer = new ResizeObserver(([entry]) => this.#measure(entry.contentRect));
  #stopTheme = onTheme(() => (this.terminal.options.theme = theme()));

  /** @param {import("../npm/@xterm/xterm/lib/xterm.mjs").ITerminalOptions} options */
  constructor(options) {
    this.terminal = new Terminal({
      allowProposedApi: true, // for Unicode 11's widths, and the marks of a search
      fontFamily: getComputedStyle(document.documentElement).getPropertyValue("--mono"),
      fontSize: FONT_PIXELS,
      lineHeight: 1.1,
      minimumContrastRatio: 3,
      theme: theme(),
      ...options,
    });
    this.terminal.loadAddon(new Unicode11Addon());
    this.terminal.unicode.activeVersion = "11";
    this.#observer.observe(this.element);
    this.terminal.onCursorMove(() => this.#showCursor());
    this.terminal.onData(() => (this.#follows = true));
    this.element.addEventListener("scroll", () => (this.#follows = this.#cursorOffset().down === 0));
    this.element.addEventListener("click", ({ target }) => target === this.element && this.terminal.focus());
    onGestures(this.element, { swipe: (lines) => this.onSwipe(lines), hold: () => showText(this.terminal) });
  }

  /** The size that would fill its space, or nothing while it is hidden. */
  get wanted() {
    const [space, cell] = [this.#space, this.#cell];
    if (!space.width) return undefined;
    const rows = Math.min(Math.max(Math.floor(space.height / cell.height), 2), 500);
    return { rows, cols: Math.min(Math.max(Math.floor(space.width / cell.width), 10), 1000) };
  }

  /**
   * xterm.js reads on timers, which a hidden tab all but stops, and discards what piles up. After input it reads at once.
   * @param {string | Uint8Array} data
   * @param {() => void} [done]
   */
  write(data, done) {
    if (document.hidden) this.terminal.input("");
    this.terminal.write(data, done);
  }

  /** @param {{ rows: number, cols: number }} size */
  resize({ rows, cols }) {
    this.terminal.resize(cols, rows);
    this.#fit();
  }

  focus() {
    this.#wantsFocus = !this.terminal.element; // it has yet to be opened
    this.terminal.focus();
  }

  dispose() {
    this.#observer.disconnect();
    this.#stopTheme();
    this.terminal.dispose();
    this.element.remove();
  }

  /** Pixels that the rows and columns take now. */
  #drawn() {
    const { style } = /** @type {HTMLElement} */ (this.element.querySelector(".xterm-screen"));
    return { width: parseFloat(style.width), height: parseFloat(style.height) };
  }

  /** @param {{ width: number, height: number }} space */
  #measure(space) {
    const { terminal } = this;
    this.#space = space;
    if (!space.width) return;
    if (!terminal.element) {
      terminal.open(this.element); // it can measure its font only while it shows
      if (this.#wantsFocus) terminal.focus();
      const { width, height } = this.#drawn();
      this.#cell = { width: width / terminal.cols, height: height / terminal.rows };
    }
    this.#fit();
    this.onSpace();
  }

  #fit() {
    const [{ options, rows, cols }, space, cell] = [this.terminal, this.#space, this.#cell];
    if (!space.width) return;
    const scale = Math.min(space.width / (cols * cell.width), space.height / (rows * cell.height), 1);
    options.fontSize = Math.max(Math.floor(FONT_PIXELS * scale * 4) / 4, SMALLEST_FONT_PIXELS);
    // A row's height is rounded up, so the sum can still be too much.
    while (this.#drawn().height > space.height && options.fontSize > SMALLEST_FONT_PIXELS) options.fontSize -= 0.25;
    const drawn = this.#drawn();
    this.#overflows = drawn.height > space.height || drawn.width > space.width;
    this.#follows = true;
    this.#showCursor();
  }

  /** Pixels by which to scroll, for the cursor to show. */
  #cursorOffset() {
    const [{ element, terminal }, { width, height }] = [this, this.#drawn()];
    const { cursorX, cursorY } = terminal.buffer.active;
    /** @type {(index: number, cell: number, from: number, space: number) => number} */
    const beyond = (index, cell, from, space) =>
      Math.trunc(Math.min(index * cell - from, 0) || Math.max((index + 1) * cell - from - space, 0));
    return {
      down: beyond(cursorY, height / terminal.rows, element.scrollTop, element.clientHeight),
      right: beyond(cursorX, width / terminal.cols, element.scrollLeft, element.clientWidth),
    };
  }

  /** Only a typist is moved sideways: a reader wants the start of each line. */
  #showCursor() {
    if (!this.#overflows || !this.#follows) return;
    const { down, right } = this.#cursorOffset();
    this.element.scrollBy(this.element.contains(document.activeElement) ? right : 0, down);
  }
}

/**
 * Ctrl+C copies when something is selected, and Ctrl+Shift+C always.
 * @param {Terminal} terminal
 * @param {KeyboardEvent} event
 * @returns {boolean} that was such a key
 */
export function copies(terminal, event) {
  if (!(event.ctrlKey && event.key.toLowerCase() === "c" && (event.shiftKey || terminal.hasSelection()))) return false;
  event.preventDefault();
  document.execCommand("copy"); // navigator.clipboard is missing over plain HTTP
  terminal.clearSelection();
  return true;
}
