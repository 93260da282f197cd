// The chat's log: people's messages, the room's notices, and a card for each task.
import { announce, avatar, button, h, icon } from "../dom.js";
import { isStep } from "../room.js";
import { markdown } from "./markdown.js";
import { Task } from "./task.js";
import { linked } from "./text.js";

/** @import { Frames, Message } from "../frames.d.ts" */
/** @import { Room } from "../room.js" */

const MOST_ENTRIES = 1000;
const RUN_SECONDS = 300; // one person's messages within this long share a heading
const NEAR_END_PIXELS = 40;
const clock = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });

export class Chat {
  /** @type {Map<number, Task>} */ #tasks = new Map();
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
    room.on("reset", () => {
      this.#log.replaceChildren();
      this.#tasks.clear();
      this.#run = undefined;
    });
    room.on("message", (frame) => this.#message(frame));
    room.on("notice", (frame) => this.#notice(frame));
    room.on("event", (frame) => this.#task(frame.name, frame.task, Date.now() / 1000).hear(frame));
    room.on("asking", ({ name, task, open }) => {
      (open ? this.#task(name, task, Date.now() / 1000) : this.#tasks.get(task))?.setAsking(open);
    });
    room.on("done", (frame) => {
      this.#tasks.get(frame.task)?.finish(frame);
      announce(`${frame.name} has finished: ${frame.text}`);
    });
    room.on("acl", () => this.#tasks.forEach((task) => task.draw()));
    this.#keepToEnd();
  }

  /**
   * Puts a diff in its task's card, if that asked for it.
   * @param {Frames["pick"]} frame
   */
  takesDiff({ task, items }) {
    const card = this.#tasks.get(task ?? -1);
    if (card?.wantsDiff) {
      this.#following = false;
      card.showDiff(items[0]);
    }
    return card?.wantsDiff;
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
    for (const [id, task] of this.#tasks) if (!this.#log.contains(task.element)) this.#tasks.delete(id);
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
   * @param {number} id
   * @param {number} ts
   */
  #task(agent, id, ts) {
    const task = this.#tasks.get(id) ?? new Task(this.#room, agent, id);
    if (!this.#tasks.has(id)) this.#entry(agent, ts, true).append(task.element);
    this.#tasks.set(id, task);
    return task;
  }

  /** @param {Message} message */
  #message(message) {
    const [room, { from, text, ts, task }] = [this.#room, message];
    if (task !== undefined) return this.#task(from, task, ts).add(message);
    const run = this.#run;
    if (!(run?.from === from && ts - run.ts < RUN_SECONDS && run.body.childElementCount < 50)) {
      const body = this.#entry(from, ts, room.isAgent(from));
      this.#run = { from, ts, body };
    }
    const [, agent, words = text] = /^\/ai (\S+) !?([^]*)$/.exec(text) ?? [];
    const said = room.isAgent(from) ? markdown(words) : linked(words);
    const look = text.split(/[\s,.:;!?]+/).includes(`@${room.me}`) ? "said mention" : "said";
    this.#run?.body.append(
      h("div", { class: look, dir: "auto" }, agent && h("span", { class: "to" }, `@${agent}`), agent && " ", ...said),
    );
    if (room.replaying) return;
    if (from === room.me) this.#follow(true);
    else announce(`${from}: ${text}`);
  }

  /** @param {Frames["notice"]} notice */
  #notice(notice) {
    const { level, text, task, undone } = notice;
    const look = isStep(notice) ? `notice ${level} step` : `notice ${level}`;
    if (isStep(notice)) this.#log.querySelector(":scope > .step:last-child")?.remove();
    const mark = level === "warn" || level === "error" ? icon("warning") : undefined;
    if (task !== undefined) this.#tasks.get(task)?.setUndone(undone === true);
    this.#append(h("div", { class: look }, mark, h("div", {}, ...(level === "reply" ? reply(text) : linked(text)))));
    if (level === "reply" || level === "error") this.#follow(true);
    if (!this.#room.replaying) announce(text);
  }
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
