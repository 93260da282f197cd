// Keeps keys from a terminal that they were not meant for. A typist may not look up, so once another terminal has
// taken the place of theirs, keys count again only after a click or F2.
import { recall, rememberOnLeaving } from "../memory.js";

export class Aim {
  /** @type {"idle" | "chosen" | "entered" | "typing" | "lost"} what the member last did about the terminal in view */
  #state = "idle";
  /** @type {number | undefined} that terminal's */ #id;

  /**
   * @param {import("../room.js").Room} room
   * @param {HTMLElement} screen has the focus while the terminal does
   */
  constructor(room, screen) {
    [this.#state, this.#id] = recall("aim") ?? ["idle"];
    rememberOnLeaving("aim", () => [this.#state, this.#id]);
    room.on("view", ({ id, by }) => {
      const hasFocus = screen.contains(document.activeElement);
      const isReady = this.#state === "entered" || (this.#state === "chosen" && by);
      const wasAimed = this.#state === "typing" || (isReady && hasFocus);
      if (id !== this.#id && wasAimed) this.#state = "lost";
      this.#id = id;
      room.emit("change", {});
    });
    /** @param {boolean} enters the terminal in view, as a press elsewhere may ask for another */
    const choose = (enters) => {
      if (!room.isHere) return; // a press on Join aims at no terminal
      const wasLost = this.isLost;
      this.#state = enters ? "entered" : "chosen";
      if (wasLost) room.emit("change", {});
    };
    /** @param {Event} event */
    const pressed = ({ target }) =>
      target instanceof Element && (target.closest(".keybar") || choose(screen.contains(target)));
    for (const type of ["pointerdown", "click"]) addEventListener(type, pressed, { capture: true });
    addEventListener("keydown", (event) => event.key === "F2" && choose(true), { capture: true });
    addEventListener("focusin", () => {
      if (this.#state === "entered" && !screen.contains(document.activeElement)) this.#state = "chosen";
    });
    screen.addEventListener("compositionupdate", () => this.takesKey()); // a word that has yet to be sent
  }

  get isLost() {
    return this.#state === "lost";
  }

  takesKey() {
    if (!this.isLost) this.#state = "typing";
    return !this.isLost;
  }
}
