// Raised hands: each one's place in line, and the line itself, which stays in sight however many tabs there are.
import { avatar, button, h, icon, refresh } from "./dom.js";

/** @import { Room } from "./room.js" */

const ordinals = new Intl.PluralRules("en", { type: "ordinal" });
/** @type {Record<string, string>} */
const ENDINGS = { one: "st", two: "nd", few: "rd", other: "th" };

/**
 * @param {Room} room
 * @param {string} [name]
 * @returns {string | false} such as "hand up, 2nd in line"
 */
export function placeInLine(room, name = "") {
  const place = room.terminals.hands.indexOf(name) + 1;
  return place > 0 && `hand up, ${place}${ENDINGS[ordinals.select(place)]} in line`;
}

/**
 * @param {Room} room
 * @param {(term: string) => void} watch
 */
export function hands(room, watch) {
  const opener = h("button", { class: "button", popovertarget: "hands" });
  const list = h("ul");
  const line = h("section", { id: "hands", popover: true, "aria-label": "Hands" }, h("h2", {}, "Hands up"), list);
  const element = h("div", { class: "hands", hidden: true }, opener, line);

  /** @param {string} name */
  function entry(name) {
    const own = room.terminals.list.find(({ owner }) => owner === name);
    const go = own && button("Go", () => (line.hidePopover(), watch(own.name)));
    go?.setAttribute("aria-label", `Go to ${name}`);
    const words = h("div", {}, h("bdi", {}, name), h("small", {}, placeInLine(room, name)));
    return h("li", { "data-key": name }, avatar(name, false), words, go);
  }

  room.on("terminals", ({ hands: names }) => {
    element.hidden = !names.length;
    if (element.hidden) line.hidePopover();
    opener.ariaLabel = `Hands up: ${names.length}`;
    refresh(opener, icon("hand"), h("b", {}, String(names.length)), h("bdi", {}, names[0]));
    refresh(list, ...names.map(entry));
  });
  return element;
}
