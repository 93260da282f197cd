// A `pick` frame as a dialog: a page to read, or a list of things with their actions.
import { button, dialog, h } from "../dom.js";
import { recall, remember } from "../memory.js";
import { diff } from "./diff.js";
import { visible } from "./text.js";

/**
 * Shows each one that is no review, and again after a reload.
 * @param {import("../room.js").Room} room
 */
export function picks(room) {
  room.on("pick", (frame) => frame.files || showPick(room, frame));
  room.on("welcome", () => recall("pick") && !document.querySelector("dialog") && showPick(room, recall("pick")));
}

/**
 * @param {import("../room.js").Room} room
 * @param {import("../frames.d.ts").Frames["pick"]} frame
 */
function showPick(room, { title, items }) {
  const parts = items.map((item) => {
    const actions = (item.actions ?? []).map(({ key, label, command }) => {
      const action = button(label[0].toUpperCase() + label.slice(1), () => (box.close(), room.run(command)));
      action.ariaKeyShortcuts = key;
      return action;
    });
    const content = [
      item.body && h(item.diff ? "p" : "pre", {}, visible(item.body)),
      item.diff && diff(item.diff),
      actions.length > 0 && h("footer", {}, ...actions),
    ];
    if (!item.label) return h("div", { class: "item" }, ...content);
    const summary = h("summary", {}, h("b", {}, visible(item.label)), h("small", {}, item.detail));
    return h("details", { class: "item", name: "pick", open: items.length === 1 }, summary, ...content);
  });
  document.querySelector("dialog")?.close();
  const box = dialog(title, ...parts);
  box.classList.add("wide");
  remember("pick", { title, items });
  box.addEventListener("close", () => document.querySelector("dialog[open] .item") || remember("pick", undefined));
  box.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const shown = [...box.querySelectorAll("button")].filter((action) => !action.closest("details:not([open])"));
    shown.find((action) => action.ariaKeyShortcuts === event.key)?.click();
  });
}
