// Every terminal's last lines, side by side.
import { h, icon, refresh } from "../dom.js";
import { placeInLine } from "../hands.js";

/**
 * @param {import("../room.js").Room} room
 * @returns {import("../tabs.js").Pane}
 */
export function overview(room) {
  /** @type {Map<string, string[]>} */
  const lines = new Map();
  const element = h("div", { class: "overview" });
  function draw() {
    const tiles = room.terminals.list.map(({ name, owner }) => {
      const raised = placeInLine(room, owner);
      const click = () => room.send({ _sbx: "watch", term: name });
      return h(
        "button",
        { class: raised ? "tile raised" : "tile", "data-key": name, click },
        h("b", {}, icon(raised ? "hand" : "terminal"), name, raised && h("small", {}, raised)),
        h("pre", { "aria-hidden": "true" }, lines.get(name)?.join("\n")),
      );
    });
    refresh(element, ...tiles);
  }
  const stops = [
    room.on("terminals", draw),
    room.on("overview", ({ tiles }) => {
      for (const tile of tiles) lines.set(tile.term, tile.lines);
      draw();
    }),
  ];
  room.send({ _sbx: "watch", overview: true }); // the first tiles came before this module did
  return {
    element,
    focus: () => element.querySelector("button")?.focus(),
    close: () => stops.forEach((stop) => stop()),
  };
}
