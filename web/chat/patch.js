// Reads a unified diff into files and numbered lines. A line is taken for a file's header only where it
// cannot be a removed `-- ` or an added `++ `.

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
const QUOTE_LETTERS = 200;
/** @type {Record<string, string>} */
const LOOKS = { "+": "added", "-": "removed", " ": "same" };

/**
 * @typedef {object} Line
 * @property {string} look
 * @property {string} text with its sign
 * @property {number} [number] in the new file; for a removed line, minus that in the old one
 * @property {number} [starts] for a hunk's first line: where the hunk starts in the old file
 */
/** @typedef {{ path: string, lines: Line[] } & Partial<import("../frames.d.ts").DiffFile>} File */

/** @param {string} patch */
export function parse(patch) {
  /** @type {File[]} */
  const files = [];
  const lines = patch ? patch.replace(/\n$/, "").split("\n") : [];
  let [oldAt, oldLeft, newAt, newLeft, hasHunks] = [NaN, 0, NaN, 0, false];
  for (let at = 0; at < lines.length; at++) {
    const [text, next = "", third = ""] = lines.slice(at, at + 3);
    const isTitle = text.startsWith("diff ");
    const isHeader =
      oldLeft <= 0 && newLeft <= 0 && text.startsWith("--- ") && next.startsWith("+++ ") && third.startsWith("@@");
    if (!files.length || isTitle || (isHeader && hasHunks)) {
      files.push({ path: /^diff --git a\/(.*) b\/\1$/.exec(text)?.[1] ?? "", lines: [] });
      [oldAt, oldLeft, newAt, newLeft, hasHunks] = [NaN, 0, NaN, 0, false];
    }
    const [file, look] = [files[files.length - 1], LOOKS[text[0]]];
    if (isHeader) {
      file.path ||= (next === "+++ /dev/null" ? text : next).slice(4).replace(/^[ab]\//, "");
      at++;
    } else if (text.startsWith("@@")) {
      // A hunk that gives no counts lasts until the next title.
      const counts = HUNK.exec(text)?.slice(1);
      [oldAt, oldLeft, newAt, newLeft] = counts?.map((digits) => Number(digits ?? 1)) ?? [NaN, Infinity, NaN, 0];
      hasHunks = true;
      file.lines.push({ look: "hunk", text, starts: counts && oldAt });
    } else if (look) {
      file.lines.push({ look, text, number: (look === "removed" ? -oldAt : newAt) || undefined });
      if (look !== "added") [oldAt, oldLeft] = [oldAt + 1, oldLeft - 1];
      if (look !== "removed") [newAt, newLeft] = [newAt + 1, newLeft - 1];
    } else if (!(isTitle && file.path)) {
      file.lines.push({ look: "other", text });
    }
  }
  return files;
}

/** @param {Line} line */
export function quote({ text }) {
  return [...text.slice(0, 2 * QUOTE_LETTERS)].slice(0, QUOTE_LETTERS).join("");
}

/**
 * Finds a line again in a later diff, in which others may have come or gone above it.
 * @param {File[]} files
 * @param {{ path: string, line: number, quote: string }} place
 */
export function locate(files, place) {
  const distance = (/** @type {Line} */ line) => Math.abs((line.number ?? 0) - place.line);
  return files
    .flatMap((file) => (file.path === place.path ? file.lines : []))
    .filter((line) => line.number && quote(line) === place.quote)
    .sort((one, other) => distance(one) - distance(other))
    .at(0);
}
