// The terminal that the room sends: its repaints, the keys that go back, and who has the keyboard.
import { absence, button, h, icon, narrow, refresh } from "../dom.js";
import { placeInLine } from "../hands.js";
import { watching, words } from "../seat.js";
import { onTheme } from "../theme.js";
import { Aim } from "./aim.js";
import { copyOffers } from "./clipboard.js";
import { openHistory } from "./history.js";
import { KeyBar } from "./keybar.js";
import { Screen, copies, decode } from "./screen.js";
import { showText } from "./touch.js";

/** @import { Room } from "../room.js" */

const PIECE_BYTES = 24 * 1024;
const SETTLE_MS = 80; // a window that is being dragged is resized once
const REPORT = /^\[[IO<M]/; // after an ESC: of the focus or the mouse
const encoder = new TextEncoder();

export class LiveTerminal {
  #screen = new Screen({ scrollback: 0, cursorInactiveStyle: "outline" });
  #keys = new KeyBar(this.#screen.terminal, this.#screen.element);
  #cover = h("div", { class: "empty" });
  #stage = h("div", { class: "stage" }, this.#screen.element, this.#cover);
  #bar = h("div", { class: "seat" });
  /** @type {ReturnType<typeof openHistory> | undefined} */ #history;
  #toldSize = "";
  #settling = 0;
  /** @type {Aim} */ #aim;
  /** @type {Room} */ #room;

  element = h("div", { class: "live" }, this.#stage, this.#keys.element, this.#bar);

  /** @param {Room} room */
  constructor(room) {
    const { terminal } = this.#screen;
    [this.#room, this.#aim] = [room, new Aim(room, this.#screen.element)];
    let [viewed, painted] = [0, 0];
    // The last terminal's text must not stand for the next one's, which may be slow to come.
    const hideStale = () => (this.#screen.element.style.opacity = viewed === painted ? "" : "0");
    room.on("data", ({ b64, rows, cols }) => {
      painted = viewed;
      hideStale();
      if (rows && cols) this.#screen.write("", () => this.#screen.resize({ rows, cols }));
      this.#screen.write(decode(b64));
    });
    this.#stage.append(copyOffers(room, () => this.focus()));
    const tellColours = () => {
      const { foreground, background } = terminal.options.theme ?? {};
      room.send({ _sbx: "colours", fg: foreground, bg: background });
    };
    room.on("welcome", tellColours);
    onTheme(tellColours);
    room.on("change", () => this.#draw());
    room.on("welcome", () => {
      this.#toldSize = "";
      this.#tellSize();
    });
    room.on("view", ({ id }) => {
      if (id !== viewed) this.#history?.close();
      if (id !== viewed && this.#aim.isLost) terminal.blur();
      viewed = id;
      hideStale();
      this.#tellSize();
    });
    this.#screen.onSpace = () => {
      clearTimeout(this.#settling);
      this.#settling = setTimeout(() => this.#tellSize(), SETTLE_MS);
    };
    this.#screen.onSwipe = (lines) => {
      if (lines < 0 || this.#history) this.#scrollBack().screen.terminal.scrollLines(lines);
    };
    this.#screen.element.addEventListener("focusin", () => this.#tellSize());
    terminal.onData((text) => text && this.#type(encoder.encode(this.#keys.modified(text))));
    terminal.onBinary((text) => this.#type(Uint8Array.from(text, (letter) => letter.charCodeAt(0))));
    terminal.attachCustomKeyEventHandler((event) => event.type !== "keydown" || this.#isForShell(event));
    terminal.attachCustomWheelEventHandler((event) => {
      if (room.view.may_type && terminal.modes.mouseTrackingMode !== "none") return true;
      if (event.deltaY < 0 && !event.ctrlKey && this.#screen.element.scrollTop === 0) this.#scrollBack();
      return false;
    });
  }

  focus() {
    (this.#history ?? this.#screen).focus();
  }

  search() {
    this.#scrollBack().find();
  }

  select() {
    showText((this.#history?.screen ?? this.#screen).terminal);
  }

  #scrollBack() {
    this.#history ??= openHistory(this.#room, this.#stage, (wasFocused) => {
      [this.#history, this.#keys.element.inert] = [undefined, false];
      if (wasFocused) this.focus();
    });
    this.#keys.element.inert = true;
    return this.#history;
  }

  /** @param {KeyboardEvent} event */
  #isForShell(event) {
    const key = event.key.toLowerCase();
    const finds = key === "f" && ((event.ctrlKey && event.shiftKey) || event.metaKey);
    if (finds || (key === "pageup" && event.shiftKey)) {
      event.preventDefault();
      if (finds) this.search();
      else this.#scrollBack();
      return false;
    }
    if (key === "enter" && (event.shiftKey || event.ctrlKey) && !event.isComposing) {
      event.preventDefault(); // xterm.js would send a plain Enter, which some programs tell apart
      const held = 1 + Number(event.shiftKey) + 2 * Number(event.altKey) + 4 * Number(event.ctrlKey);
      this.#type(encoder.encode(`\x1b[13;${held}u`), true);
      return false;
    }
    const leaves = key === "tab" && !this.#room.view.may_type;
    return !leaves && !copies(this.#screen.terminal, event);
  }

  /**
   * @param {Uint8Array} bytes
   * @param {true} [key] they are one key in kitty's spelling, which the room changes to the program's
   */
  #type(bytes, key) {
    const room = this.#room;
    const { term, id, may_type } = room.view;
    const isReport = bytes[0] === 0x1b && REPORT.test(String.fromCharCode(...bytes.subarray(1, 3)));
    const isTaken = may_type && !this.#history && (isReport ? room.phase === "in" : this.#aim.takesKey());
    if (!isReport && !(isTaken && room.phase === "in")) {
      this.#bar.animate({ backgroundColor: ["var(--warn-soft)", "transparent"] }, 900);
    }
    if (!isTaken) return;
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      const b64 = btoa(String.fromCharCode(...bytes.subarray(at, at + PIECE_BYTES)));
      room.send({ _sbx: "input", term, id, b64, key });
    }
  }

  /** A phone that only looks leaves the shell's size alone. */
  #tellSize() {
    const [{ view }, size] = [this.#room, this.#screen.wanted];
    const wanted = JSON.stringify([view.term, size]);
    const looksOnly = narrow.matches && !this.#screen.element.contains(document.activeElement);
    if (!size || !view.may_type || looksOnly || wanted === this.#toldSize) return;
    this.#toldSize = wanted;
    this.#room.send({ _sbx: "resize", term: view.term, ...size });
  }

  /** @returns {import("../dom.js").Child[]} */
  #seat() {
    const room = this.#room;
    const { view, me, terminals } = room;
    const { typist, owner, root } = terminals.list.find(({ name }) => name === view.term) ?? {};
    const other = typist !== me && typist;
    const followed = view.following && `following ${view.following}`;
    if (view.may_type && this.#aim.isLost) {
      return [icon("warning"), words(`This is now ${view.term}`, "click the terminal or press F2 to type in it")];
    } else if (view.may_type) {
      const raised = terminals.hands.includes(me);
      return [
        icon("keyboard"),
        words(
          other ? `${other} has the keyboard` : "You can type",
          root ? "as root" : placeInLine(room, me) || followed,
        ),
        h("span", { class: "hint" }, h("kbd", {}, "F2"), " terminal or chat"),
        other && button("Take over", async () => (await room.run("/term take")).ok && this.focus()),
        owner === me && button(raised ? "Lower hand" : "Raise hand", () => room.run("/hand"), { icon: "hand" }),
      ];
    }
    return watching(room, this, {
      why: followed || (other && `${other} has the keyboard`) || (owner && `this terminal is ${owner}'s own`),
      isShared: !owner,
      offer: room.acl.own?.includes(me) && button("My terminal", () => room.run("/term mine")),
    });
  }

  /** @returns {import("../dom.js").Child[]} */
  #absence() {
    const { status, step, view, isOwner, acl } = this.#room;
    const cure = isOwner
      ? "Start one from your terminal, with /sbx podman."
      : `${acl.owner} can start one. The chat is open meanwhile.`;
    if (status.state === "starting") {
      return absence("spinner", "Starting the sandbox", step || "The first start can take a minute.");
    }
    if (status.state === "error") return absence("warning", "The sandbox failed", status.text);
    if (status.state !== "ready") return absence("terminal", "No sandbox is running", cure);
    return view.term ? [] : absence("eye", "Nothing to watch", "This room's policy shows you no terminal.");
  }

  #draw() {
    const mayType = this.#room.view.may_type === true;
    if (!mayType) this.#toldSize = "";
    this.element.classList.toggle("driving", mayType && this.#room.isLive);
    this.#bar.hidden = !this.#room.isLive;
    this.#screen.terminal.textarea?.setAttribute("inputmode", mayType ? "text" : "none");
    refresh(this.#bar, ...this.#seat());
    refresh(this.#cover, ...this.#absence());
  }
}
