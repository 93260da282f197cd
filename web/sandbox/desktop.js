// The sandbox's desktop, through noVNC. The room decides whose keys count; this only says so.
import { absence, button, fill, h, icon, refresh, touch } from "../dom.js";
import { watching, words } from "../seat.js";
import { showClipboard } from "./clipboard.js";
import { showTyping } from "./typing.js";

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
  let [fits, hadFocus] = [true, false];
  // Each connection has a canvas of its own, and the focus goes with the old one.
  view.addEventListener("focusin", () => (hadFocus = true));

  function connect() {
    rfb = new RFB(view, room.socket("desktop"));
    Object.assign(rfb, { background: "var(--ground)", qualityLevel: 8 });
    rfb.addEventListener("connect", () => {
      [connected, failures] = [true, 0];
      if (hadFocus && document.activeElement === document.body) rfb.focus();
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
      const cause = "It may be full, or the room's policy may not let you see it.";
      refresh(cover, ...absence("warning", "Cannot reach the desktop", cause), button("Try again", again));
    } else {
      refresh(cover, ...absence("spinner", state === "ready" ? "Connecting to the desktop" : "Starting the desktop"));
    }
  }

  function mayType() {
    return room.isDriver && !room.may.no_desktop;
  }

  function zoom() {
    fits = !fits;
    update();
  }

  function drawSeat() {
    const size = button(fits ? "Actual size" : "Fit to the window", zoom, {
      icon: fits ? "larger" : "smaller",
      look: "bare",
    });
    size.dataset.key = "size";
    const driving = [
      icon("keyboard"),
      words(touch.matches ? "You can tap" : "You can click and type", !touch.matches && "F2 leads to the chat"),
      size,
      touch.matches && button("Type", () => showTyping((keysym) => rfb?.sendKey(keysym))),
      button("Clipboard", () => showClipboard(room)),
    ];
    const why = room.isDriver && room.may.no_desktop;
    element.classList.toggle("driving", mayType());
    seat.hidden = status().state !== "ready" || !room.isLive;
    refresh(seat, ...(mayType() ? driving : watching(room, pane, { why, isShared: true, offer: size })));
  }

  function update() {
    if (closed) return;
    if (!rfb && !retry && failures <= RETRY_MS.length && status().state === "ready" && room.phase === "in") connect();
    const drags = !fits && touch.matches; // a mouse has scroll bars, and its drags are the desktop's
    if (rfb)
      Object.assign(rfb, { viewOnly: !mayType(), scaleViewport: fits, clipViewport: drags, dragViewport: drags });
    drawCover();
    drawSeat();
  }

  const stops = [
    room.on("change", update),
    room.on("desktop", again),
    room.on("welcome", again),
    room.on("status", again),
  ];
  const pane = {
    element,
    focus: () => rfb?.focus(),
    close() {
      closed = true;
      for (const stop of stops) stop();
      rfb?.disconnect();
    },
  };
  update();
  return pane;
}
