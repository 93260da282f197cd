// The tabs for what the sandbox shows beside terminals: its desktop, and each shared port.
import { absence, h } from "../dom.js";

/** @import { Frames } from "../frames.d.ts" */
/** @import { Room } from "../room.js" */
/** @import { Pane, Tabs } from "../tabs.js" */

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/**
 * @param {Room} room
 * @param {Tabs} tabs
 */
export function desktopTab(room, tabs) {
  /** @type {Frames["desktop"]} */ let status = { state: "stopped" };
  /** @type {(() => void) | undefined} */ let remove;
  async function open() {
    // A browser remembers that a module could not be fetched, until a reload.
    if (room.phase !== "in") await new Promise((resolve) => room.on("welcome", resolve));
    return (await import("./desktop.js")).desktop(room, () => status);
  }
  function update() {
    if (status.state !== "stopped") {
      remove ??= tabs.add({ label: "Desktop", icon: "screen", open });
    } else {
      remove?.();
      remove = undefined;
    }
  }
  room.on("reset", () => (status = { state: "stopped" }));
  room.on("desktop", (frame) => {
    status = frame;
    update();
  });
  room.on("welcome", update); // a greeting says nothing of a desktop that has gone
}

/**
 * @param {Room} room
 * @param {Tabs} tabs
 */
export function previewTabs(room, tabs) {
  /** @type {Map<string, () => void>} by link */
  const shown = new Map();
  /** @type {Frames["previews"]["list"]} */
  let list = [];
  function update() {
    for (const [url, remove] of shown) {
      if (list.some((link) => link.url === url)) continue;
      shown.delete(url);
      remove();
    }
    for (const link of list.filter(({ url }) => !shown.has(url))) {
      shown.set(
        link.url,
        tabs.add({
          label: `Port ${link.port}${link.try ? ` · try ${link.try}` : ""}`,
          icon: "eye",
          open: async () => preview(link),
        }),
      );
    }
  }
  room.on("reset", () => (list = []));
  room.on("previews", (frame) => {
    list = frame.list;
    update();
  });
  room.on("welcome", update);
}

/**
 * The app is never framed: it gets a window, and an origin, of its own.
 * @param {Frames["previews"]["list"][number]} link
 * @returns {Pane}
 */
function preview({ port, url, is_local, caveat }) {
  const isAfar = is_local && !LOOPBACK.test(location.hostname); // a guess, so the link is still offered
  const attributes = {
    class: isAfar ? "button" : "button primary",
    href: url,
    target: "_blank",
    rel: "noopener noreferrer",
  };
  const open = h("a", attributes, isAfar ? "I am on that machine" : "Open the preview");
  const words = "It opens in a tab of its own. The link is yours alone, and works while you are in the room.";
  const parts = isAfar
    ? [...absence("warning", `Port ${port} is out of reach from here`, caveat), open]
    : [...absence("eye", `The app on port ${port}`, words), open, caveat && h("small", {}, caveat)];
  return { element: h("div", { class: "empty" }, ...parts), focus: () => open.focus() };
}
