// Gives a terminal the focus when its user has just come to it, and keeps a key meant for it from closing the page.
import { touch } from "../dom.js";
import { recall, rememberOnLeaving } from "../memory.js";

/**
 * @param {import("../room.js").Room} room
 * @param {import("../tabs.js").Tabs} tabs
 */
export function steerFocus(room, tabs) {
  // A dialog that asked for the terminal has yet to close, and until then nothing else can have the focus.
  // The answer may be late, and the rest of a message that has been begun meanwhile must not run in a shell.
  const isWriting = () => document.activeElement?.matches(".composer textarea:not(:placeholder-shown)");
  room.on("result", ({ term }) => term && setTimeout(() => isWriting() || tabs.focus()));

  // A learner who has not begun to do anything else starts in their own terminal.
  let isIdle = !recall("focus");
  for (const type of ["keydown", "pointerdown", "input"]) {
    addEventListener(type, () => (isIdle &&= room.phase !== "in"), { capture: true });
  }
  room.on("change", () => {
    const isOwn = room.terminals.list.some(({ name, owner }) => name === room.view.term && owner === room.me);
    if (!isIdle || !isOwn || !room.view.may_type || room.phase !== "in" || touch.matches) return;
    tabs.focus();
  });

  // After a reload, the focus is where it was.
  let returns = recall("focus") === "terminal" && !touch.matches;
  const side = () => (tabs.element.contains(document.activeElement) ? "terminal" : "chat");
  rememberOnLeaving("focus", () => (room.isHere ? side() : recall("focus")));
  room.on("welcome", () => {
    if (returns) tabs.focus();
    returns = false;
  });
}

/** Ctrl+W deletes a word in a shell, but the browser never lets a page have it. All that a page can do is to ask. */
export function guardClosing() {
  let holdsControl = false;
  addEventListener("keydown", (event) => (holdsControl = event.ctrlKey), { capture: true });
  addEventListener("pointerdown", () => (holdsControl = false), { capture: true });
  addEventListener("beforeunload", (event) => {
    if (holdsControl && document.activeElement?.closest(".driving .stage")) event.preventDefault();
  });
}
