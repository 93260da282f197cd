// The Markdown that models write, as elements made from markdown-it's tokens. Its HTML is never used: markup
// stays text, no image is loaded, and a link is followed by its address.
import MarkdownIt from "../npm/markdown-it/dist/browser/markdown-it.esm.min.mjs";
import { h } from "../dom.js";
import { linked } from "./text.js";

/** @import { Token } from "../npm/markdown-it/dist/browser/markdown-it.esm.min.mjs" */

// A definition such as `[1]: https://…` would vanish from the text.
const parser = new MarkdownIt().disable("reference");
// An address is shown as it was written.
parser.normalizeLink = (/** @type {string} */ target) => target;
parser.normalizeLinkText = (/** @type {string} */ target) => target;

/** @type {(keyof HTMLElementTagNameMap)[]} */
const TAGS = ["p", "ul", "ol", "li", "blockquote", "table", "thead", "tbody", "tr", "th", "td", "strong", "em", "s"];

/** @param {Token} token one that opens an element */
function open(token) {
  if (token.type === "heading_open") return h("p", { class: "heading" });
  const tag = TAGS.find((known) => known === token.tag);
  return h(tag && !token.hidden && !isName(token) ? tag : "span", { start: token.attrGet("start") ?? undefined });
}

/**
 * Models mark emphasis with stars. Underscores are likelier to be part of a name, such as __init__.py.
 * @param {Token} token
 */
function isName(token) {
  return token.markup.startsWith("_") && token.type !== "hr";
}

/**
 * @param {Token} token one that neither opens nor closes an element
 * @returns {(Node | string)[]}
 */
function leaf(token) {
  switch (token.type) {
    case "inline":
      return elements(token.children ?? []);
    case "image":
      return [...elements(token.children ?? []), ...address(token.attrGet("src"))];
    case "code_inline":
      return [h("code", {}, token.content)];
    case "fence":
    case "code_block":
      return [h("pre", { tabindex: 0 }, token.content.replace(/\n$/, ""))];
    case "hr":
      return [h("hr")];
    case "softbreak":
    case "hardbreak":
      return ["\n"];
    default:
      return linked(token.content);
  }
}

/** @param {string | number | null} target */
function address(target) {
  return [" (", ...linked(String(target)), ")"];
}

/** @param {Token[]} tokens */
function elements(tokens) {
  /** @type {{ element: HTMLElement, token?: Token }[]} */
  const stack = [{ element: h("div") }];
  for (const token of tokens) {
    const top = stack[stack.length - 1];
    if (token.nesting === 0) {
      top.element.append(...leaf(token));
    } else if (token.nesting === 1) {
      const element = open(token);
      top.element.append(token.tag === "table" ? h("div", { class: "table", tabindex: 0 }, element) : element);
      stack.push({ element, token });
    } else {
      const target = top.token?.attrGet("href");
      if (target && target !== top.element.textContent) top.element.append(...address(target));
      if (isName(token)) {
        top.element.prepend(token.markup);
        top.element.append(token.markup);
      }
      stack.pop();
    }
  }
  return [...stack[0].element.childNodes];
}

/** @param {string} text */
export function markdown(text) {
  return elements(parser.parse(text, {}));
}
