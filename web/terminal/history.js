// Scrollback and search. Repaints carry no scrollback, so this asks the room for a still copy and lays it
// over the live terminal.
import { button, h, icon } from "../dom.js";
import { SearchAddon } from "../npm/@xterm/addon-search/lib/addon-search.mjs";
import { isDark } from "../theme.js";
import { Screen, copies, decode } from "./screen.js";

/** @import { Room } from "../room.js" */

const MOST_LINES = 10_000;
const FIRST_SCROLL = 3;

function marks() {
  const [match, active] = isDark() ? ["#4d4318", "#96690c"] : ["#fdeea8", "#ffc35c"];
  const ruler = { matchOverviewRuler: match, activeMatchColorOverviewRuler: active };
  return { matchBackground: match, activeMatchBackground: active, ...ruler };
}

/**
 * @param {Room} room
 * @param {HTMLElement} stage
 * @param {(wasFocused: boolean) => void} closed
 */
export function openHistory(room, stage, closed) {
  const screen = new Screen({ scrollback: MOST_LINES, disableStdin: true, cursorInactiveStyle: "none" });
  const [{ terminal }, search] = [screen, new SearchAddon()];
  const count = h("output");
  const query = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the scrollback",
    input: () => find(true),
    keydown: (event) => event.key === "Enter" && !event.isComposing && find(!event.shiftKey),
  });
  const bar = h(
    "div",
    { class: "finder", role: "search" },
    icon("search"),
    query,
    count,
    button("Earlier match", () => find(true), { icon: "up", look: "bare", repeats: true }),
    button("Later match", () => find(false), { icon: "down", look: "bare", repeats: true }),
    button("Back to live", close, { look: "primary" }),
  );
  const element = h(
    "div",
    { class: "history", tabindex: -1, keydown: (event) => event.key === "Escape" && close() },
    screen.element,
    bar,
  );
  const ask = () => element.isConnected && room.send({ _sbx: "history" });
  const stops = [room.on("history", show), room.on("welcome", ask)];
  const stop = () => stops.forEach((each) => each());

  /** @param {import("../frames.d.ts").Frames["history"]} frame */
  function show(frame) {
    if (frame.retry) return setTimeout(ask, frame.retry * 1000);
    stop();
    screen.resize(frame);
    terminal.write(decode(frame.b64), () => {
      terminal.scrollLines(-FIRST_SCROLL);
      if (query.value) find(true);
      else if (document.activeElement === element) screen.focus();
    });
  }

  /** @param {boolean} earlier */
  function find(earlier) {
    search[earlier ? "findPrevious" : "findNext"](query.value, { decorations: marks() });
    if (!query.value) count.value = "";
  }

  function close() {
    if (!element.isConnected) return;
    const wasFocused = element.contains(document.activeElement);
    stop();
    element.remove();
    screen.dispose();
    closed(wasFocused);
  }

  terminal.loadAddon(search);
  search.onDidChangeResults(({ resultIndex, resultCount }) => {
    count.value =
      resultCount === 0 ? "None" : resultIndex < 0 ? `${resultCount}+` : `${resultIndex + 1} of ${resultCount}`;
  });
  terminal.attachCustomKeyEventHandler((event) => {
    if (event.type !== "keydown" || copies(terminal, event)) return false;
    const lines = { ArrowUp: -1, ArrowDown: 1, PageUp: -terminal.rows, PageDown: terminal.rows }[event.key];
    if (lines) terminal.scrollLines(lines);
    else if (event.key.length === 1 && !event.ctrlKey && !event.metaKey) query.focus();
    return false;
  });
  const atEnd = () => terminal.buffer.active.viewportY >= terminal.buffer.active.baseY;
  element.addEventListener("wheel", (event) => event.deltaY > 0 && atEnd() && !query.value && close(), {
    capture: true,
    passive: true,
  });
  screen.onSwipe = (lines) => {
    if (lines > 0 && atEnd() && !query.value) close();
    else terminal.scrollLines(lines);
  };
  stage.append(element);
  element.focus();
  ask();
  return { close, focus: () => screen.focus(), find: () => query.focus(), screen };
}
