// The sandbox's desktop, through noVNC. The room decides whose keys count; this only says so.
import { absence, button, fill, h, icon, refresh } from "../dom.js";
import { showClipboard } from "./clipboard.js";

/** @import { Frames } from "../frames.d.ts" */
/** @import { Room } from "../room.js" */

const RETRY_MS = [500, 1000, 2000];

const { default: RFB } = await import(new URL("../npm/@novnc/novnc/core/rfb.js", import.meta.url).href);

/**
 * @param {Room} room
 * @param {() => Frames["desktop"]} status
 * @returns {import("../tabs.js").Pane}
 */
export function desktop(room, status) {
  const view = h("div", { class: "screen desktop", role: "application", "aria-label": "The desktop" });
  const cover = h("div", { class: "empty", role: "status" });
  const seat = h("div", { class: "seat" });
  const element = h("div", { class: "live" }, h("div", { class: "stage" }, view, cover), seat);
  /** @type {any} */ let rfb;
  let [connected, closed, failures, retry] = [false, false, 0, 0];

  function connect() {
    rfb = new RFB(view, room.socket("desktop"));
    Object.assign(rfb, { scaleViewport: true, background: "var(--terminal)", qualityLevel: 8 });
    rfb.addEventListener("connect", () => {
      [connected, failures] = [true, 0];
      update();
    });
    rfb.addEventListener("disconnect", () => {
      [rfb, connected] = [undefined, false];
      retry = setTimeout(() => {
        retry = 0;
        update();
      }, RETRY_MS[failures++]);
      update();
    });
  }

  function again() {
    failures = 0;
    update();
  }

  function drawCover() {
    const { state, text } = status();
    if (state === "error") {
      const start = room.isOwner && button("Start it again", () => room.run("/sbx desktop"), { look: "primary" });
      refresh(cover, ...absence("warning", "The desktop is not running", text), start);
    } else if (room.status.paused) {
      refresh(cover, ...absence("pause", "The desktop is paused", "It goes on when the sandbox does."));
    } else if (connected) {
      fill(cover);
    } else if (failures > RETRY_MS.length) {
      const words = "It may be full, or the room's policy may not let you see it.";
      refresh(cover, ...absence("warning", "Cannot reach the desktop", words), button("Try again", again));
    } else {
      const words = state === "ready" ? "Connecting to the desktop…" : "Starting the desktop…";
      refresh(cover, ...absence("spinner", words));
    }
  }

  function drawSeat() {
    const words = room.isDriver
      ? ["You can click and type", "Start opens another terminal"]
      : ["Watching", "only drivers use the desktop"];
    element.classList.toggle("driving", room.isDriver);
    seat.hidden = status().state !== "ready" || room.status.paused === true;
    refresh(
      seat,
      icon(room.isDriver ? "keyboard" : "eye"),
      h("span", { class: "words" }, h("b", {}, words[0]), ` · ${words[1]}`),
      room.isDriver && button("Clipboard", () => showClipboard(room)),
      !room.isDriver &&
        !room.watchOnly &&
        button("Ask for the keyboard", () => room.run("/drive"), { look: "primary" }),
    );
  }

  function update() {
    if (closed) return;
    if (!rfb && !retry && failures <= RETRY_MS.length && status().state === "ready" && room.phase === "in") connect();
    if (rfb) rfb.viewOnly = !room.isDriver;
    drawCover();
    drawSeat();
  }

  const stops = [
    room.on("change", update),
    room.on("desktop", again),
    room.on("welcome", again),
    room.on("status", again),
  ];
  update();
  return {
    element,
    focus: () => rfb?.focus(),
    close() {
      closed = true;
      for (const stop of stops) stop();
      rfb?.disconnect();
    },
  };
}
