// An agent's task as a card: its state, its words, each call with its own output, and what it changed.
import { button, fill, h, icon, refresh, spinner } from "../dom.js";
import { markdown } from "./markdown.js";

/** @import { Frames, Message } from "../frames.d.ts" */
/** @import { Room } from "../room.js" */

const TAIL_LINES = 8;
const TAIL_LETTERS = 4096;
const OPEN_OUTPUTS = 3; // older ones fold
const CHANGES = /^(\d+ files?), (\+\d+) (−\d+) · \/diff · \/undo$/;
/** @type {Record<string, string>} */
const STEPS = { "[ ] ": "open", "[>] ": "now", "[x] ": "done" };
/** @type {Record<string, string>} */
const STATES = { queued: "Queued", waiting: "Waiting for the workspace", starting: "Starting…", thinking: "Thinking…" };

export class Task {
  /** @type {(() => void) | undefined} */ onDraw;
  /** The room has told of its changes coming into the workspace, or leaving it. */ hasMoved = false;
  #asked = h("p", { class: "note" });
  #state = h("div", { class: "state" });
  #plan = h("ul", { class: "plan" });
  #steps = h("div", { class: "steps" });
  #changes = h("footer");
  /** @type {Map<string | undefined, HTMLElement>} the latest line of each call */ #calls = new Map();
  /** @type {Map<string | undefined, { text: string, element: HTMLElement }>} live output */ #tails = new Map();
  /** @type {HTMLElement[]} those that are not folded */ #outputs = [];
  /** @type {{ element: HTMLElement, text: string } | undefined} */ #prose;
  /** @type {{ failed: boolean, words: string } | undefined} */ #outcome;
  /** @type {string[] | undefined} files, lines added and lines removed */ #counts;
  /** @type {Frames["state"] | undefined} */ #facts;
  #lastCall = "";
  #undone = false;
  /** @type {Room} */ #room;
  /** @type {string} */ agent;
  /** @type {number} */ #id;

  /**
   * @param {Room} room
   * @param {string} agent
   * @param {number} id
   */
  constructor(room, agent, id) {
    [this.#room, this.agent, this.#id] = [room, agent, id];
    const parts = [this.#asked, this.#plan, this.#steps, this.#state, this.#changes];
    this.element = h("section", { class: "task", "aria-label": `${agent}'s task ${id}` }, ...parts);
    this.draw();
  }

  get isOpen() {
    return !this.#outcome;
  }

  get isAsking() {
    return this.#facts?.state === "asking";
  }

  /** What an open task is at, in a line. */
  get doing() {
    return this.#facts?.state === "running" && this.#lastCall ? this.#lastCall : this.#standing;
  }

  get #standing() {
    const [room, { state = "", behind = undefined } = {}] = [this.#room, this.#facts];
    if (this.isAsking) return `Waiting for ${room.isOwner ? "you" : room.acl.owner} to answer`;
    return (STATES[state] ?? "Working…") + (behind ? `, behind task ${behind}` : "");
  }

  /** @param {Message} message */
  add({ text, style, continues, call }) {
    const changes = style === "note" && CHANGES.exec(text);
    if (changes) {
      this.#counts = changes.slice(1);
    } else if (style === "done" || style === "failed") {
      this.#end(
        style === "failed",
        text.replace(/^\S (\p{L})/u, (_, letter) => letter.toUpperCase()),
      );
    } else if (style === "output") {
      this.#addOutput(text, call);
    } else if (style) {
      this.#prose = undefined;
      const line = this.#steps.appendChild(h("div", { class: style }, text));
      if (style === "tool" && call) this.#calls.set(call, line);
      if (style === "tool") this.#lastCall = text;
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
  hear({ kind, text = "", call }) {
    if (kind === "result") this.#dropTail(call);
    if (kind === "output") this.#addTail(call, text);
    if (kind === "plan") this.#setPlan(text);
  }

  /** @param {Frames["state"]} facts for a page that comes late, they also bring the plan and the steps so far */
  setState(facts) {
    this.#facts = facts;
    this.#undone = facts.undone ?? this.#undone;
    if (facts.plan) this.#setPlan(facts.plan);
    // The chat that a late page gets may not reach back to a long task's first steps.
    const missed = (facts.steps ?? []).filter(({ call }) => !this.#calls.has(call));
    for (const { call, text, state } of missed.toReversed()) {
      const line = h("div", { class: "tool" }, text);
      const ending = !["ok", "running", "asking"].includes(state) && h("div", { class: "output" }, `(${state})`);
      this.#steps.prepend(line, ending || "");
      this.#calls.set(call, line);
    }
    for (const { call, output } of facts.steps ?? []) if (output) this.#addTail(call, output);
    if (facts.state === "cut off" && !this.#outcome) this.#end(true, "Cut off");
    if (facts.state === "done" && !this.#outcome) {
      this.#end(facts.status !== "ok" && facts.status !== "advised", `Ended: ${facts.status}`);
    }
    this.draw();
  }

  /** @param {boolean} undone */
  setUndone(undone) {
    [this.#undone, this.hasMoved] = [undone, true];
    this.draw();
  }

  draw() {
    const [room, outcome, facts] = [this.#room, this.#outcome, this.#facts];
    const mayStop = !outcome && (room.isOwner || facts?.from === room.me);
    this.element.dataset.state = outcome ? (outcome.failed ? "failed" : "done") : "running";
    const hasNotBegun = !this.#steps.hasChildNodes() && ["queued", "asking", "waiting"].includes(facts?.state ?? "");
    refresh(this.#asked, facts && (hasNotBegun || facts.fork) ? `${facts.from}: ${facts.text}` : "");
    refresh(
      this.#state,
      outcome ? icon(outcome.failed ? "close" : "check") : spinner(),
      h("span", { class: "words" }, outcome?.words ?? this.#standing),
      h("small", {}, `Task ${this.#id}`),
      mayStop && button("Stop", () => room.run(`/ai cancel ${this.agent} ${this.#id}`), { icon: "stop" }),
    );
    if (this.#counts && !facts?.fork) this.#drawChanges(this.#counts);
    this.onDraw?.();
  }

  /**
   * @param {string | undefined} call
   * @param {HTMLElement} element
   */
  #putUnder(call, element) {
    const line = this.#calls.get(call);
    if (line) line.after(element);
    else this.#steps.append(element);
  }

  /**
   * @param {string} text
   * @param {string | undefined} call
   */
  #addOutput(text, call) {
    const words = (this.#calls.has(call) ? text.replace(/^ {2}↳ .*\n/, "") : text).replace(/^ {2}/gm, "");
    const output = h("div", { class: "output" }, words);
    this.#prose = undefined;
    this.#dropTail(call);
    this.#putUnder(call, output);
    this.#outputs.push(output);
    const old = this.#outputs.length > OPEN_OUTPUTS ? this.#outputs.shift() : undefined;
    if (!old?.textContent?.includes("\n")) return;
    const ending = /\n\((.*)\)$/.exec(old.textContent)?.[1];
    const fold = h("details", { class: "fold" }, h("summary", {}, ending ? `Output (${ending})` : "Output"));
    old.replaceWith(fold);
    fold.append(old);
  }

  /**
   * @param {string | undefined} call
   * @param {string} more
   */
  #addTail(call, more) {
    const tail = this.#tails.get(call) ?? {
      text: "",
      element: h("div", { class: "output tail", "aria-hidden": "true" }),
    };
    if (!this.#tails.has(call)) this.#putUnder(call, tail.element);
    this.#tails.set(call, tail);
    tail.text = (tail.text + more).slice(-TAIL_LETTERS);
    tail.element.textContent = tail.text.trimEnd().split("\n").slice(-TAIL_LINES).join("\n");
  }

  /** @param {string | undefined} call */
  #dropTail(call) {
    this.#tails.get(call)?.element.remove();
    this.#tails.delete(call);
  }

  /** @param {string} text */
  #setPlan(text) {
    const steps = text.split("\n").filter(Boolean);
    fill(this.#plan, ...steps.map((step) => h("li", { class: STEPS[step.slice(0, 4)] }, step.replace(/^\[.\] /, ""))));
  }

  /** @param {string[]} counts */
  #drawChanges([files, added, removed]) {
    const [room, id, undone] = [this.#room, this.#id, this.#undone];
    const totals = undone ? [h("small", {}, "undone")] : [h("ins", {}, added), h("del", {}, removed)];
    // Undo stays where it is and never becomes Redo, so that a second press cannot reverse the first.
    refresh(
      this.#changes,
      h("span", { class: "words" }, h("b", {}, files), ...totals),
      room.isDriver && undone && button("Redo", () => room.run(`/redo ${id}`)),
      button("Diff", () => room.run(`/diff ${id}`), { icon: "diff" }),
      room.isDriver && button("Undo", () => room.run(`/undo ${id} .`), { icon: "undo", disabled: undone }),
    );
  }

  /**
   * @param {boolean} failed
   * @param {string} words
   */
  #end(failed, words) {
    this.#outcome = { failed, words };
    for (const call of this.#tails.keys()) this.#dropTail(call);
  }
}
