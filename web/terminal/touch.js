// A terminal under a finger. xterm.js scrolls and selects only with a mouse.
import { button, dialog, h } from "../dom.js";
import { write } from "./clipboard.js";

const LINE_PIXELS = 14;
const HOLD_MS = 500;

/**
 * @param {HTMLElement} element
 * @param {{ swipe: (lines: number) => void, hold: () => void }} listeners
 */
export function onGestures(element, { swipe, hold }) {
  let [x, y, holding] = [0, 0, 0];
  /** @param {TouchEvent} event */
  function start({ touches }) {
    clearTimeout(holding);
    [x, y] = [touches[0].clientX, touches[0].clientY];
    if (touches.length === 1) holding = setTimeout(hold, HOLD_MS);
  }
  /** @param {TouchEvent} event */
  function move({ touches }) {
    const [across, down] = [x - touches[0].clientX, y - touches[0].clientY];
    if (touches.length > 1 || Math.hypot(across, down) < LINE_PIXELS) return;
    clearTimeout(holding);
    const lines = Math.abs(down) > Math.abs(across) ? Math.round(down / LINE_PIXELS) : 0;
    [x, y] = [touches[0].clientX, touches[0].clientY];
    const left = lines < 0 ? element.scrollTop : element.scrollHeight - element.clientHeight - element.scrollTop;
    if (lines && left < 1) swipe(lines);
  }
  element.addEventListener("touchstart", start, { passive: true });
  element.addEventListener("touchmove", move, { passive: true });
  for (const type of ["touchend", "touchcancel"]) element.addEventListener(type, () => clearTimeout(holding));
}

/**
 * Shows the lines that are in view as plain text, which a phone can select.
 * @param {import("../npm/@xterm/xterm/lib/xterm.mjs").Terminal} terminal
 */
export function showText({ buffer: { active }, rows }) {
  let [y, text] = [active.viewportY, ""];
  while (y > 0 && active.getLine(y)?.isWrapped) y--;
  for (; y < active.viewportY + rows || active.getLine(y)?.isWrapped; y++) {
    const line = active.getLine(y);
    text += (line?.isWrapped || !text ? "" : "\n") + (line?.translateToString(true) ?? "");
  }
  const page = h("pre", { class: "selectable" }, text.trimEnd());
  const problem = h("p", { class: "problem", role: "alert" });
  const copy = () =>
    write(String(getSelection()) || text.trimEnd()).then(
      () => box.close(),
      () => (problem.textContent = "The browser did not allow that copy. Use its own Copy."),
    );
  const footer = h("footer", {}, button("Copy", copy, { icon: "copy", look: "primary" }));
  const box = dialog("Select text", page, problem, footer);
  box.classList.add("wide");
  page.scrollTop = page.scrollHeight;
}
