// The chat's log: people's messages, the room's notices, and a card for each task.
import { announce, avatar, button, h, icon } from "../dom.js";
import { recall, rememberOnLeaving } from "../memory.js";
import { isStep } from "../room.js";
import { addressed } from "./addressed.js";
import { markdown } from "./markdown.js";
import { Task } from "./task.js";
import { linked } from "./text.js";
import { Try, comparison } from "./tries.js";

/** @import { Frames, Message } from "../frames.d.ts" */
/** @import { Room } from "../room.js" */

const MOST_ENTRIES = 1000;
const RUN_SECONDS = 300; // one person's messages within this long share a heading
const NEAR_END_PIXELS = 40;
const OFFER_SECONDS = 600; // an older notice, which comes with the room's history, offers nothing
const FOR_DRIVERS = /^\/(drop|merge) /;
const DAY_MS = 24 * 3600 * 1000;
const calendar = new Intl.DateTimeFormat(undefined, { weekday: "long", day: "numeric", month: "long" });
const clock = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });

export class Chat {
  /** @type {Map<number, Task>} */ #tasks = new Map();
  /** @type {Map<number, Try>} */ #tries = new Map();
  /** Of the latest entry. */ #day = "";
  /** @type {{ from: string, ts: number, body: HTMLElement } | undefined} */ #run;
  #following = true;
  #top = 0;
  #room;
  // Streamed text would be read out again with every piece, so `announce` speaks for the log.
  #log = h("div", { class: "log", role: "log", "aria-live": "off", "aria-label": "Messages" });
  #scroller = h(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": "Chat history" },
    welcome(),
    this.#log,
  );
  #jump = button("Latest", () => this.#follow(true), { icon: "down" });

  element = h("section", { class: "chat", "aria-label": "Chat" }, this.#scroller, this.#jump);

  /** @param {Room} room */
  constructor(room) {
    this.#room = room;
    this.#keepPlace();
    room.on("reset", () => {
      this.#log.replaceChildren();
      this.#tasks.clear();
      this.#tries.clear();
      this.#day = new Date().toDateString();
      this.#run = undefined;
    });
    room.on("message", (frame) => this.#message(frame));
    room.on("notice", (frame) => this.#notice(frame));
    room.on("event", (frame) => this.#task(frame.name, frame, Date.now() / 1000).hear(frame));
    room.on("state", (frame) => this.#task(frame.name, frame, frame.time).setState(frame));
    room.on("done", (frame) => announce(`${frame.name} has finished: ${frame.text}`));
    room.on("tries", ({ list }) => {
      list.forEach(({ id }) => this.#try(id));
      this.#tries.forEach((card) => card.draw());
    });
    room.on("acl", () => [...this.#tasks.values(), ...this.#tries.values()].forEach((card) => card.draw()));
    this.#keepToEnd();
  }

  /** Each greeting draws the log anew. What was unfolded stays so, and the reader stays where they were. */
  #keepPlace() {
    const folds = () =>
      [...this.#log.querySelectorAll("section")].flatMap((card) =>
        [...card.querySelectorAll("details")].map((fold, at) => ({ fold, key: `${card.ariaLabel} ${at}` })),
      );
    const now = () => ({
      open: folds().flatMap(({ fold, key }) => (fold.open ? [key] : [])),
      following: this.#following,
      top: this.#top,
    });
    /** @type {ReturnType<typeof now> | null} */
    let place = null;
    const latest = () => (this.#log.hasChildNodes() ? now() : recall("chat"));
    rememberOnLeaving("chat", latest);
    this.#room.on("reset", () => (place = latest()));
    this.#room.on("welcome", () => {
      if (!place) return;
      for (const { fold, key } of folds()) fold.open ||= place.open.includes(key);
      this.#scroller.scrollTop = place.top;
      this.#follow(place.following);
    });
  }

  /** Stays at the end as the log grows, until the reader scrolls up. */
  #keepToEnd() {
    const scroller = this.#scroller;
    let height = 0;
    scroller.addEventListener("scroll", () => {
      const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PIXELS;
      const rose = scroller.scrollTop < this.#top && scroller.clientHeight === height; // and not by a change of size
      if (atEnd || rose) this.#following = atEnd;
      this.#top = scroller.scrollTop;
      this.#jump.hidden = this.#following;
    });
    // What is being opened to be read must not scroll away.
    scroller.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("details:not([open]) > summary")) this.#following = false;
    });
    const observer = new ResizeObserver(() => {
      height = scroller.clientHeight;
      this.#follow(this.#following || scroller.scrollHeight <= scroller.clientHeight);
    });
    observer.observe(this.#log);
    observer.observe(scroller);
  }

  /** @param {boolean} following */
  #follow(following) {
    this.#following = this.#jump.hidden = following;
    if (following) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#top = this.#scroller.scrollTop;
  }

  /** @param {HTMLElement} entry */
  #append(entry) {
    this.#run = undefined;
    this.#log.append(entry);
    if (this.#log.childElementCount <= MOST_ENTRIES) return;
    this.#log.firstElementChild?.remove();
    for (const cards of [this.#tasks, this.#tries]) {
      for (const [id, card] of cards) if (!this.#log.contains(card.element)) cards.delete(id);
    }
  }

  /**
   * Names the day, when an entry is the first of another.
   * @param {number} [ts]
   */
  #date(ts) {
    const day = ts && new Date(ts * 1000).toDateString();
    if (!day || day === this.#day) return;
    const named = { [new Date().toDateString()]: "Today", [new Date(Date.now() - DAY_MS).toDateString()]: "Yesterday" };
    this.#day = day;
    this.#append(h("p", { class: "day" }, named[day] ?? calendar.format(ts * 1000)));
  }

  /** @param {number} id */
  #try(id) {
    const card = this.#tries.get(id) ?? new Try(this.#room, id);
    if (!this.#tries.has(id)) this.#append(card.element);
    this.#tries.set(id, card);
    return card;
  }

  /**
   * @param {string} from
   * @param {number} ts
   * @param {boolean} isAgent
   * @returns {HTMLElement} where its words go
   */
  #entry(from, ts, isAgent) {
    const time = h("time", { datetime: new Date(ts * 1000).toISOString() }, clock.format(ts * 1000));
    const body = h("div", { class: "body" }, h("div", { class: "byline" }, h("bdi", {}, from), time));
    this.#append(h("article", { class: "entry" }, avatar(from, isAgent), body));
    return body;
  }

  /**
   * @param {string} agent
   * @param {{ task: number, fork?: number }} frame
   * @param {number} ts
   */
  #task(agent, { task: id, fork }, ts) {
    const task = this.#tasks.get(id) ?? new Task(this.#room, agent, id);
    if (fork && !task.onDraw) {
      task.element.closest(".entry")?.remove();
      this.#try(fork).add(task);
    } else if (!this.#tasks.has(id)) {
      this.#entry(agent, ts, true).append(task.element);
    }
    this.#tasks.set(id, task);
    return task;
  }

  /** @param {Message} message */
  #message(message) {
    const [room, { from, text, ts, task }] = [this.#room, message];
    this.#date(ts);
    if (task !== undefined) return this.#task(from, { ...message, task }, ts).add(message);
    const run = this.#run;
    if (!(run?.from === from && ts - run.ts < RUN_SECONDS && run.body.childElementCount < 50)) {
      const body = this.#entry(from, ts, room.isAgent(from));
      this.#run = { from, ts, body };
    }
    const { heading, words } = room.isAgent(from) ? { heading: [], words: text } : addressed(text);
    const said = room.isAgent(from) ? markdown(words) : linked(words);
    const look = text.split(/[\s,.:;!?]+/).includes(`@${room.me}`) ? "said mention" : "said";
    this.#run?.body.append(h("div", { class: look, dir: "auto" }, ...heading, ...said));
    if (room.replaying) return;
    if (from === room.me) this.#follow(true);
    else announce(`${from}: ${text}`);
  }

  /** @param {Frames["notice"]} notice */
  #notice(notice) {
    const { level, text, task, undone, ts, tries } = notice;
    this.#date(ts);
    if (tries) return this.#append(comparison(this.#room, tries));
    const look = isStep(notice) ? `notice ${level} step` : `notice ${level}`;
    if (isStep(notice)) this.#log.querySelector(":scope > .step:last-child")?.remove();
    const mark = level === "warn" || level === "error" ? icon("warning") : undefined;
    if (task !== undefined && undone !== undefined) this.#tasks.get(task)?.setUndone(undone);
    const words = level === "reply" ? reply(text) : linked(text);
    this.#append(h("div", { class: look }, mark, h("div", {}, ...words, offer(this.#room, notice))));
    if (level === "reply" || level === "error") this.#follow(true);
    if (!this.#room.replaying) announce(text);
  }
}

/**
 * A button for each of a notice's actions that this member may take. They go once one has been taken.
 * @param {Room} room
 * @param {Frames["notice"]} notice
 */
function offer(room, { actions: all = [], ts = Infinity }) {
  const actions = all.filter(({ command }) => (FOR_DRIVERS.test(command) ? room.isDriver : !room.watchOnly));
  if (!actions.length || (room.replaying && Date.now() / 1000 - ts > OFFER_SECONDS)) return undefined;
  const element = h("fieldset", { class: "actions" });
  for (const { label, command } of actions) {
    const take = async () => {
      element.disabled = true;
      if ((await room.run(command)).ok) element.remove();
      element.disabled = false;
    };
    element.append(button(label[0].toUpperCase() + label.slice(1), take));
  }
  return element;
}

/**
 * A command's reply. Lines such as /help's become a list of terms.
 * @param {string} text
 */
function reply(text) {
  return text.split("\n").map((line) => {
    const [, usage, summary] = /^(\/.*?) — (.*)$/.exec(line) ?? [];
    return usage ? h("p", { class: "term" }, h("code", {}, usage), summary) : h("p", {}, ...linked(line));
  });
}

function welcome() {
  /** @type {(keys: string, words: string) => HTMLElement} */
  const tip = (keys, words) => h("li", {}, h("code", {}, keys), words);
  return h(
    "div",
    { class: "welcome" },
    h("h2", {}, "Everyone here sees this chat"),
    h(
      "ul",
      {},
      tip("/ai why…", "asks an agent"),
      tip("/ai !fix…", "gives it a task"),
      tip("/help", "lists the commands"),
    ),
  );
}
