// A program's copy (OSC 52) reaches the clipboard only when its user presses a button.
import { button, fill, h } from "../dom.js";
import { visible } from "../chat/text.js";

/** @param {string} text */
export async function write(text) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  /** @param {ClipboardEvent} event */
  const supply = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("copy", supply, { capture: true });
  const copied = document.execCommand("copy");
  removeEventListener("copy", supply, { capture: true });
  if (!copied) throw new Error("refused");
}

/**
 * @param {import("../room.js").Room} room
 * @param {() => void} done gives the focus back
 */
export function copyOffers(room, done) {
  const element = h("div", { class: "offer", role: "status" });
  const dismiss = () => (fill(element), done());
  room.on("offer", ({ id, lines, preview }) =>
    fill(
      element,
      h("span", {}, `A program copied ${lines} ${lines === 1 ? "line" : "lines"}`),
      h("code", {}, visible(preview)),
      button("Put on my clipboard", () => (room.send({ _sbx: "copy", id }), dismiss())),
      button("Dismiss", dismiss, { icon: "close", look: "bare" }),
    ),
  );
  room.on("copy", ({ text }) =>
    write(text).catch(() => room.emit("notice", { level: "error", text: "The browser did not allow that copy." })),
  );
  return element;
}
