// An agent's task as a card: its words, its calls and their live output, and what it changed.
import { button, fill, h, icon, refresh, spinner } from "../dom.js";
import { diff } from "./diff.js";
import { markdown } from "./markdown.js";

/** @import { Frames, Item, Message } from "../frames.d.ts" */
/** @import { Room } from "../room.js" */

const TAIL_LINES = 8;
const TAIL_LETTERS = 4096;
const CHANGES = /^(\d+ files?), (\+\d+) (−\d+) · \/diff · \/undo$/;
/** @type {Record<string, string>} */
const STEPS = { "[ ] ": "open", "[>] ": "now", "[x] ": "done" };

export class Task {
  /** It has asked for its diff. */ wantsDiff = false;
  #state = h("div", { class: "state" });
  #plan = h("ul", { class: "plan" });
  #steps = h("div", { class: "steps" });
  #live = h("div", { class: "tails", "aria-hidden": "true" });
  #changes = h("footer");
  #diff = h("div", { class: "changed" });
  /** @type {Map<unknown, string>} live output, by call */ #tails = new Map();
  /** @type {{ element: HTMLElement, text: string } | undefined} */ #prose;
  /** @type {{ failed: boolean, words: string } | undefined} */ #outcome;
  /** @type {string[] | undefined} files, lines added and lines removed */ #counts;
  /** @type {string | undefined} who gave it, if the page saw it start */ #from;
  #doing = "Working";
  #asking = false;
  #undone = false;
  /** @type {Room} */ #room;
  /** @type {string} */ #agent;
  /** @type {number} */ #id;

  /**
   * @param {Room} room
   * @param {string} agent
   * @param {number} id
   */
  constructor(room, agent, id) {
    [this.#room, this.#agent, this.#id] = [room, agent, id];
    const parts = [this.#plan, this.#steps, this.#live, this.#state, this.#changes, this.#diff];
    this.element = h("section", { class: "task", "aria-label": `${agent}'s task ${id}` }, ...parts);
    this.draw();
  }

  /** @param {Message} message */
  add({ text, style, continues }) {
    const changes = style === "note" && CHANGES.exec(text);
    if (changes) {
      this.#counts = changes.slice(1);
    } else if (style === "done" || style === "failed") {
      this.#end(
        style === "failed",
        text.replace(/^\S (\p{L})/u, (_, letter) => letter.toUpperCase()),
      );
    } else if (style) {
      this.#prose = undefined;
      const words = style === "output" ? text.replace(/^ {2}/gm, "") : text;
      this.#steps.append(h("div", { class: style }, words));
    } else {
      if (!continues || !this.#prose) {
        this.#prose = { element: this.#steps.appendChild(h("div", { class: "prose" })), text: "" };
      }
      this.#prose.text += text;
      fill(this.#prose.element, ...markdown(this.#prose.text));
    }
    this.draw();
  }

  /** @param {Frames["event"]} event */
  hear({ kind, text = "", call, from }) {
    if (kind === "start") this.#from = from;
    if (kind === "result") this.#tails.delete(call);
    if (kind === "output") this.#tails.set(call, ((this.#tails.get(call) ?? "") + text).slice(-TAIL_LETTERS));
    if (kind === "plan") {
      const steps = text.split("\n").filter(Boolean);
      fill(
        this.#plan,
        ...steps.map((step) => h("li", { class: STEPS[step.slice(0, 4)] }, step.replace(/^\[.\] /, ""))),
      );
    }
    if (kind !== "usage") this.#doing = kind === "thinking" ? "Thinking" : "Working";
    this.draw();
  }

  /** @param {Frames["done"]} frame */
  finish({ status }) {
    if (!this.#outcome) this.#end(status !== "ok" && status !== "advised", `Ended: ${status}`);
    this.draw();
  }

  /** @param {Item} item the room's answer to /diff */
  showDiff(item) {
    fill(this.#diff, item.body && h("p", { class: "note" }, item.body.trim()), diff(item.diff ?? ""));
    this.draw();
    this.#diff.scrollIntoView({ block: "nearest" });
  }

  /** @param {boolean} asking */
  setAsking(asking) {
    this.#asking = asking;
    this.draw();
  }

  /** @param {boolean} undone */
  setUndone(undone) {
    this.#undone = undone;
    this.draw();
  }

  draw() {
    const [room, outcome] = [this.#room, this.#outcome];
    const mayStop = !outcome && (room.isOwner || (this.#from ? this.#from === room.me : !room.watchOnly));
    const doing = this.#asking ? `Waiting for ${room.isOwner ? "you" : room.acl.owner} to answer` : `${this.#doing}…`;
    this.element.dataset.state = outcome ? (outcome.failed ? "failed" : "done") : "running";
    refresh(
      this.#state,
      outcome ? icon(outcome.failed ? "close" : "check") : spinner(),
      h("span", { class: "words" }, outcome?.words ?? doing),
      h("small", {}, `Task ${this.#id}`),
      mayStop && button("Stop", () => room.run(`/ai cancel ${this.#agent} ${this.#id}`), { icon: "stop" }),
    );
    const tails = [...this.#tails.values()].map((tail) => tail.trimEnd().split("\n").slice(-TAIL_LINES).join("\n"));
    refresh(this.#live, ...tails.map((tail) => tail && h("div", { class: "output" }, tail)));
    if (this.#counts) this.#drawChanges(this.#counts);
  }

  /** @param {string[]} counts */
  #drawChanges([files, added, removed]) {
    const view = button("Diff", () => this.#toggleDiff(), { icon: "diff" });
    const undo = button(this.#undone ? "Redo" : "Undo", () => this.#room.run(`/undo ${this.#id}`), { icon: "undo" });
    view.ariaExpanded = String(this.#diff.hasChildNodes());
    undo.dataset.key = "undo";
    const totals = this.#undone ? [h("small", {}, "undone")] : [h("ins", {}, added), h("del", {}, removed)];
    refresh(
      this.#changes,
      h("span", { class: "words" }, h("b", {}, files), ...totals),
      view,
      this.#room.isDriver && undo,
    );
  }

  async #toggleDiff() {
    if (this.#diff.hasChildNodes()) {
      fill(this.#diff);
      return this.draw();
    }
    this.wantsDiff = true;
    await this.#room.run(`/diff ${this.#id}`);
    this.wantsDiff = false;
  }

  /**
   * @param {boolean} failed
   * @param {string} words
   */
  #end(failed, words) {
    this.#outcome = { failed, words };
    this.#tails.clear();
  }
}
