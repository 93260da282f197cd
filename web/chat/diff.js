// A unified diff, file by file. Whatever would be invisible is spelled out.
import { button, h } from "../dom.js";
import { parse } from "./patch.js";
import { visible } from "./text.js";

/** @import { File, Line } from "./patch.js" */
/**
 * What a review adds to a diff.
 * @typedef {object} Extras
 * @property {(file: File, box: HTMLDetailsElement) => unknown} file
 * @property {(file: File, line: Line, row: HTMLElement) => unknown} line called once the row is in its box
 */

const LINES_AT_ONCE = 1000;

/**
 * A file's counts of lines, if any were compared, and its mark if someone else may have written in it.
 * @param {File} file
 */
export function totals(file) {
  const count = (/** @type {string} */ look) => file.lines.filter((line) => line.look === look).length;
  const doubt = { class: "uncertain", title: "Someone else may have written in this file while the task ran" };
  const [added, removed] = [file.added ?? count("added"), file.removed ?? count("removed")];
  const isCounted = added + removed > 0;
  return [
    file.uncertain && h("mark", doubt, "uncertain"),
    file.omitted && h("small", {}, "not shown"),
    isCounted && h("ins", {}, `+${added}`),
    isCounted && h("del", {}, `−${removed}`),
  ];
}

/**
 * Adds lines to a file's box, and a button for the rest.
 * @param {HTMLElement} box
 * @param {File} file
 * @param {number} from
 * @param {number} to
 * @param {Extras} [extras]
 */
function addLines(box, file, from, to, extras) {
  for (const line of file.lines.slice(from, to)) {
    const number = line.number && Math.abs(line.number);
    const row = h("div", { class: line.look, "data-number": number }, h("span", {}, visible(line.text)));
    box.append(row);
    extras?.line(file, line, row);
  }
  if (file.lines.length <= to) return;
  const more = button(`Show ${file.lines.length - to} more lines`, () => {
    more.remove();
    addLines(box, file, to, to + LINES_AT_ONCE, extras);
  });
  box.append(more);
}

/**
 * @param {string | File[]} patch
 * @param {Extras} [extras]
 */
export function diff(patch, extras) {
  const element = h("div", { class: "diff" });
  let left = LINES_AT_ONCE;
  for (const file of typeof patch === "string" ? parse(patch) : patch) {
    const box = h("div", { class: "lines" });
    const summary = h("summary", {}, h("span", {}, visible(file.path) || "Changes"), ...totals(file));
    const details = element.appendChild(h("details", { open: true }, summary, box));
    extras?.file(file, details);
    addLines(box, file, 0, left, extras);
    left = Math.max(left - file.lines.length, 0);
  }
  return element;
}
