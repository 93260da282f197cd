// Calls a member who is not looking: by the tab's title, and by a notification if they have allowed those.
import { button } from "./dom.js";

/** @import { Frames } from "./frames.d.ts" */

export class Attention {
  /** @type {Map<number, Frames["attention"]>} the open questions */ #questions = new Map();
  /** @type {Frames["attention"] | undefined} the latest call since they last looked */ #unseen;
  /** @type {Map<number | string, Notification>} by question, or else by reason */ #shown = new Map();
  #unread = 0;
  #room;

  /** @param {import("./room.js").Room} room */
  constructor(room) {
    this.#room = room;
    /** A browser asks for leave to notify only after a click. */
    this.button = button("Notify me when I am needed", () => this.#askLeave(), { icon: "bell", look: "bare" });
    this.button.hidden = window.Notification?.permission !== "default";
    room.on("attention", (call) => this.#call(call));
    room.on("settled", ({ id }) => this.#settle(id));
    room.on("change", () => room.phase === "in" || [...this.#questions.keys()].forEach((id) => this.#settle(id)));
    for (const kind of ["keydown", "pointerdown"]) addEventListener(kind, () => this.#seen(), { capture: true });
    addEventListener("focus", () => this.#seen());
  }

  /** @param {number} unread messages and questions, which the title counts */
  count(unread) {
    this.#unread = unread;
    this.#showTitle();
  }

  async #askLeave() {
    this.button.hidden = (await Notification.requestPermission()) !== "default";
  }

  #showTitle() {
    const call = [...this.#questions.values()][0] ?? this.#unseen;
    const words = [call && `● ${call.title}`, this.#room.name, "hh"].filter(Boolean).join(" · ");
    document.title = `${this.#unread ? `(${this.#unread}) ` : ""}${words}`;
  }

  /** @param {Frames["attention"]} call */
  #call(call) {
    const isLooking = !document.hidden && document.hasFocus();
    if (call.id) this.#questions.set(call.id, call);
    if (call.id || !isLooking) this.#unseen = call;
    this.#showTitle();
    // A window can have the focus while its owner is in another room, so a question always notifies.
    if (this.#unseen === call && window.Notification?.permission === "granted") this.#notify(call);
  }

  /** @param {Frames["attention"]} call */
  #notify({ id, reason, title, text }) {
    const [key, room] = [id ?? reason, this.#room.name];
    try {
      // One of the same tag is replaced, so neither a flood nor a second tab piles them up.
      const shown = new Notification(`${room}: ${title}`, { body: text, tag: `${room} ${key}` });
      shown.onclick = () => focus();
      this.#shown.set(key, shown);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error; // Android lets only a service worker notify
    }
  }

  /** @param {number | string} key */
  #withdraw(key) {
    this.#shown.get(key)?.close();
    this.#shown.delete(key);
  }

  /** @param {number} id */
  #settle(id) {
    this.#questions.delete(id);
    if (this.#unseen?.id === id) this.#unseen = [...this.#questions.values()].at(-1);
    this.#withdraw(id);
    this.#showTitle();
  }

  #seen() {
    if (!this.#unseen) return;
    this.#unseen = undefined;
    for (const key of [...this.#shown.keys()]) this.#withdraw(key);
    this.#showTitle();
    this.#room.send({ _room: "seen" });
  }
}
