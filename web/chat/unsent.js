// The member's messages and commands that the room has not had, above the field where they were written.
import { button, h, refresh } from "../dom.js";
import { isSaid } from "../outbox.js";

/** @import { Entry } from "../outbox.js" */

const LATE_MS = 1500;

/** @param {import("../room.js").Room} room */
export function unsent(room) {
  const element = h("ul", { class: "unsent", "aria-label": "Not sent", "aria-live": "polite" });
  const { outbox } = room;
  let timer = 0;

  /** @param {Entry} entry */
  function takeBack({ frame: { n: id, text = "" } }) {
    outbox.settle({ id, ok: false, text: "" });
    room.emit("draft", { text });
  }

  /** @param {Entry} entry */
  function item(entry) {
    const isStranded = entry.state === "stranded";
    return h(
      "li",
      { "data-number": entry.frame.n },
      h("span", { dir: "auto" }, entry.frame.text?.slice(0, 1000)),
      h("small", {}, isStranded ? "Not sent" : "Not sent yet"),
      isStranded && room.phase === "in" && button("Send again", () => outbox.resend(entry)),
      isStranded && button("Take back", () => takeBack(entry)),
    );
  }

  function draw() {
    const waiting = outbox.entries.filter((entry) => isSaid(entry) && entry.state !== "heard");
    const late = waiting.filter(({ since, state }) => state || room.phase !== "in" || Date.now() - since >= LATE_MS);
    refresh(element, ...late.map(item));
    clearTimeout(timer);
    if (late.length < waiting.length) timer = setTimeout(draw, LATE_MS / 3);
  }

  room.on("change", draw);
  return element;
}
