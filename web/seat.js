// The bar under a terminal or the desktop: what this member may do there, and the request for the keyboard.
import { announce, button, h, icon, spinner } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Room } from "./room.js" */
/** @import { Pane } from "./tabs.js" */

/**
 * @param {string} lead
 * @param {string | false} [rest]
 */
export function words(lead, rest) {
  return h("span", { class: "words" }, h("b", {}, lead), rest && ` · ${rest}`);
}

/**
 * @param {Room} room
 * @param {Pane} pane
 */
async function ask(room, pane) {
  const { ok } = await room.run("/drive");
  // Focus follows only if it has not gone elsewhere meanwhile, such as to a half-written message.
  const stayed = document.activeElement === document.body || pane.element.contains(document.activeElement);
  if (ok && stayed) pane.focus();
  if (ok) announce("You have the keyboard. F2 moves between the terminal and the chat.");
}

/**
 * A policy's answers can depend on who else drives, or on the hour. So the page asks whenever they may have changed.
 * @param {Room} room
 */
export function followPolicy(room) {
  const inquire = () => room.send({ _sbx: "may" });
  for (const kind of /** @type {const} */ (["welcome", "acl", "status"])) room.on(kind, inquire);
  addEventListener("focus", inquire);
}

/**
 * The bar of someone who cannot type there.
 * @param {Room} room
 * @param {Pane} pane
 * @param {{ why?: string | false, isShared: boolean, offer?: Child }} place drive is of use only where it is shared
 * @returns {Child[]}
 */
export function watching(room, pane, { why, isShared, offer }) {
  if (room.awaits("/drive")) return [spinner(), words(`Waiting for ${room.acl.owner} to answer`)];
  const lacksDrive = isShared && !room.watchOnly && !room.isDriver;
  const refusal = lacksDrive && room.may.no_drive;
  return [
    icon("eye"),
    words("Watching", refusal || why),
    offer,
    lacksDrive &&
      !refusal &&
      button("Ask for the keyboard", () => ask(room, pane), { icon: "keyboard", look: "primary" }),
  ];
}
