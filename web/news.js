// While a phone shows the terminal, what the chat says to this member lies over it: a warning, an error or a reply.
import { button, fill, h, narrow } from "./dom.js";

const SHOWN_MS = 10_000; // an error stays until it is dismissed

/**
 * @param {import("./room.js").Room} room
 * @param {() => boolean} isChatHidden
 */
export function news(room, isChatHidden) {
  const element = h("div", { class: "news" });
  let timer = 0;
  const dismiss = () => fill(element);
  room.on("notice", ({ level, text }) => {
    if (level === "info" || room.replaying || !isChatHidden()) return;
    element.dataset.level = level;
    fill(element, h("p", {}, text), button("Dismiss", dismiss, { icon: "close", look: "bare" }));
    clearTimeout(timer);
    if (level !== "error") timer = setTimeout(dismiss, SHOWN_MS);
  });
  narrow.addEventListener("change", dismiss);
  return { element, dismiss };
}
