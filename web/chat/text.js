// Others' words as elements: plain text, with links that always show where they lead.
import { h } from "../dom.js";

const ADDRESS = /(https?:\/\/[^\s<>"'`\p{C}]*[^\s<>"'`\p{C}.,;:!?)\]*])/u;

/**
 * Spells out each character that would not show, for text that someone must be able to trust.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/(?![\t\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (character) => {
    return `<U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}>`;
  });
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function linked(text) {
  const link = (/** @type {string} */ href) => h("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
  return text.split(ADDRESS).map((part, index) => (index % 2 ? link(part) : part));
}
