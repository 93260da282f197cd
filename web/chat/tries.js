// Tries: a card for each, which opens to its tasks' steps, and the table that compares them.
import { button, h, icon, refresh, spinner } from "../dom.js";
import { count } from "./text.js";

/** @import { TryFacts } from "../frames.d.ts" */
/** @import { Room } from "../room.js" */
/** @import { Task } from "./task.js" */

/** @type {Record<string, string>} */
const WORDS = {
  waiting: "Waiting its turn",
  forking: "Forking…",
  checking: "Checking…",
  running: "Working…",
  merged: "Merged",
  ok: "Done",
  advised: "Advice only",
  max_turns: "Turn limit",
  failed: "Failed",
  cancelled: "Cancelled",
};

/** @param {TryFacts} facts */
function status(facts) {
  const name = facts.state === "ended" ? (facts.status ?? "") : facts.state;
  return WORDS[name] ?? name;
}

/** @param {TryFacts} facts */
function check(facts) {
  const code = facts.check?.code;
  if (code === undefined) return undefined;
  return h("span", { class: code ? "bad" : "good" }, code < 0 ? "no result" : code ? "fails" : "passes");
}

/** @param {TryFacts} facts */
function lines({ added, removed }) {
  return [h("ins", {}, `+${added}`), " ", h("del", {}, `−${removed}`)];
}

/**
 * @param {Room} room
 * @param {string} label
 * @param {string} command
 */
function runs(room, label, command) {
  return button(label, () => room.run(command));
}

export class Try {
  /** @type {Task[]} */ #tasks = [];
  #line = h("summary");
  #steps = h("div");
  #more = h("div");
  #deeds = h("footer");
  /** @type {Room} */ #room;
  /** @type {number} */ #id;

  /**
   * @param {Room} room
   * @param {number} id
   */
  constructor(room, id) {
    [this.#room, this.#id] = [room, id];
    const details = h("details", {}, this.#line, this.#steps, this.#more);
    this.element = h("section", { class: "try", "aria-label": `Try ${id}` }, details, this.#deeds);
  }

  /** @param {Task} task */
  add(task) {
    this.#tasks.push(task);
    this.#steps.append(task.element);
    task.onDraw = () => this.draw();
  }

  draw() {
    const [room, id, open] = [this.#room, this.#id, this.#tasks.find((task) => task.isOpen)];
    const facts = room.tries.find((other) => other.id === id);
    const isOver = facts ? facts.state === "ended" || facts.state === "merged" : !open;
    // A merge deletes the try, as a drop does.
    const isMerged = facts ? facts.state === "merged" : this.#tasks.some((task) => task.hasMoved);
    const isGood = isMerged || (facts?.status === "ok" && !facts.check?.code);
    const doing = open && (!facts || facts.state === "running" || open.isAsking) ? open.doing : undefined;
    this.element.dataset.state = !isOver ? "running" : isGood ? "done" : facts ? "failed" : "dropped";
    refresh(
      this.#line,
      isOver ? icon(isGood ? "check" : "close") : spinner(),
      h("b", {}, `Try ${id} · ${facts?.agent ?? this.#tasks[0]?.agent ?? ""}`),
      h("span", { class: "words" }, doing ?? (facts ? status(facts) : isMerged ? "Merged" : "Dropped")),
      isOver && facts?.check && h("span", {}, "check ", check(facts)),
      icon("down"),
    );
    const output = facts?.check?.output;
    const draft = (/** @type {string} */ text) => () => room.emit("draft", { text });
    refresh(
      this.#more,
      output && h("p", { class: "note" }, "The check:"),
      output && h("div", { class: "output" }, output),
      // It deletes work, so it only writes the command.
      isOver && facts && room.isDriver && button("Drop…", draft(`/drop ${id}`)),
    );
    const isLive = facts && facts.state !== "merged" && !room.watchOnly;
    refresh(
      this.#deeds,
      isOver && facts && h("span", { class: "words" }, h("b", {}, count(facts.files, "file")), ...lines(facts)),
      isOver && facts && runs(room, "Diff", `/diff ${id}`),
      isOver && isLive && button("Follow up", draft(`/try ${id} !`)),
      isOver && isLive && room.isDriver && runs(room, "Shell", `/term in ${id}`),
      isOver && isLive && room.isDriver && facts.files > 0 && runs(room, "Merge", `/merge ${id}`),
    );
  }
}

/**
 * @param {Room} room
 * @param {TryFacts[]} list
 */
export function comparison(room, list) {
  const heads = ["Try", "Status", "Check", "Changes", "Cost"].map((name) => h("th", { scope: "col" }, name));
  const rows = list.map((facts) => {
    const cells = [
      [status(facts)],
      [check(facts) ?? "–"],
      [...lines(facts), h("small", {}, count(facts.files, "file"))],
      [`${Math.round(facts.seconds)} s`, h("small", {}, count(facts.tokens, "token"))],
    ];
    const name = runs(room, `${facts.id} · ${facts.agent}`, `/diff ${facts.id}`);
    name.title = "Open its diff";
    return h("tr", {}, h("th", { scope: "row" }, name), ...cells.map((cell) => h("td", {}, ...cell)));
  });
  const table = h("table", { "aria-label": "Tries" }, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows));
  return h("div", { class: "comparison" }, table);
}
