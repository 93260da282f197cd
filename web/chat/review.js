// The dialog of /diff: its files, its hunks, and everyone's comments. Each deed is a command for the room to judge.
import { button, dialog, fill, h, refresh } from "../dom.js";
import { recall, remember, rememberOnLeaving } from "../memory.js";
import { diff, totals } from "./diff.js";
import { locate, parse, quote } from "./patch.js";
import { count, visible } from "./text.js";

/** @import { Comment, Frames } from "../frames.d.ts" */
/** @import { File, Line } from "./patch.js" */
/** @import { Room } from "../room.js" */

/** @type {Record<string, [string, number]>} */
const JUMPS = {
  n: [".hunk", 1],
  p: [".hunk", -1],
  "]": ["summary", 1],
  "[": ["summary", -1],
  j: [".lines > [data-number]", 1],
  k: [".lines > [data-number]", -1],
};

/** @param {string} text as one word of a command */
function word(text) {
  const mark = text.includes('"') ? "'" : '"';
  return /^[^\s"']\S*$/.test(text) ? text : mark + text + mark;
}

class Review {
  /** @type {File[]} */ #files = [];
  /** @type {Map<Line | File, HTMLElement>} the row or heading of each */ #rows = new Map();
  /** @type {{ path: string, line: number, quote: string, form: HTMLElement } | undefined} */ #draft;
  /** @type {Element | undefined} where the reader last was */ #cursor;
  /** @type {Frames["pick"] | undefined} */ #frame;
  #undone = false;
  #top = h("div", { class: "contents" });
  #lost = h("div");
  #body = h("div");
  #news = h("p", { role: "status" });
  #deeds = h("div", { class: "deeds" });
  /** @type {Room} */ #room;
  /** @type {number | "all"} */ task;

  /**
   * @param {Room} room
   * @param {number | "all"} task
   */
  constructor(room, task) {
    [this.#room, this.task] = [room, task];
    const steps = [
      button("Previous hunk", () => this.#jump(".hunk", -1), { icon: "up", look: "bare", repeats: true }),
      button("Next hunk", () => this.#jump(".hunk", 1), { icon: "down", look: "bare", repeats: true }),
    ];
    this.box = dialog("Changes", this.#top, this.#lost, this.#body);
    this.box.classList.add("wide", "review");
    this.box.append(h("div", { class: "bar" }, this.#news, ...steps, this.#deeds));
    this.box.addEventListener("keydown", (event) => this.#press(event));
    this.box.addEventListener("focusin", ({ target }) => {
      if (this.#body.contains(/** @type {Node} */ (target))) this.#cursor = /** @type {Element} */ (target);
    });
  }

  /** @param {Frames["pick"]} frame this diff, or a later one of the same task */
  show(frame) {
    const {
      title,
      items: [item],
      files = [],
      undone,
    } = frame;
    const sections = parse(item.diff ?? "");
    const scroller = /** @type {HTMLElement} */ (this.#body.parentElement);
    const top = scroller.scrollTop;
    this.#files = Array.from({ length: Math.max(files.length, sections.length) }, (_, index) => {
      const omitted = files[index]?.omitted;
      const lines = sections[index]?.lines ?? (omitted ? [{ look: "other", text: omitted }] : []);
      return { ...sections[index], ...files[index], lines };
    });
    [this.#frame, this.#undone, this.#cursor] = [frame, undone === true, undefined];
    this.#rows.clear();
    this.box.ariaLabel = title;
    this.box.querySelector("h2")?.replaceChildren(title);
    fill(
      this.#top,
      item.body && h("p", { class: "note" }, visible(item.body.trim())),
      this.#files.length > 1 && h("ul", { "aria-label": "Files" }, ...this.#files.map((file) => this.#listed(file))),
      !this.#files.length && h("p", { class: "note" }, "Nothing has changed."),
    );
    const extras = { file: this.#addToFile.bind(this), line: this.#addToLine.bind(this) };
    fill(this.#body, this.#files.length > 0 && diff(this.#files, extras));
    this.drawComments();
    scroller.scrollTop = top;
    if (!this.box.contains(document.activeElement)) this.box.focus();
  }

  /** What `restore` needs after a reload. */
  get place() {
    const [draft, top] = [this.#draft, this.#body.parentElement?.scrollTop];
    return { frame: this.#frame, top, draft: draft && { ...draft, text: draft.form.querySelector("textarea")?.value } };
  }

  /** @param {Review["place"]} place */
  restore({ frame, top, draft }) {
    if (frame) this.show(frame);
    const line = draft && locate(this.#files, draft);
    const row = line && this.#rows.get(line);
    if (row) this.#write(draft, row, draft.text);
    this.#body.parentElement?.scrollTo({ top });
  }

  drawComments() {
    const comments = this.#room.comments.get(this.#key) ?? [];
    this.box.querySelectorAll(".comment").forEach((element) => element.remove());
    for (const comment of comments.toReversed()) this.#put(comment, (isPlaced) => this.#comment(comment, isPlaced));
    const draft = this.#draft;
    if (draft && !draft.form.isConnected) this.#put(draft, () => draft.form);

    const [room, task, waiting] = [this.#room, this.task, comments.filter(({ sent }) => !sent).length];
    const leaving = (/** @type {string} */ command) => () => (this.box.close(), room.run(command));
    refresh(
      this.#deeds,
      this.#try && room.isDriver && button("Merge", leaving(`/merge ${this.#key}`)),
      waiting > 0
        ? button(`Send ${count(waiting, "comment")}`, leaving(`/review ${task}`), { look: "primary" })
        : h("small", {}, "Choose a line to comment on it"),
    );
  }

  /** A try's tasks share one diff. */
  get #key() {
    return this.#room.forks.get(Number(this.task)) ?? this.task;
  }

  get #try() {
    return this.#room.tries.find(({ id, state }) => id === this.#key && state !== "merged");
  }

  get #mayDrop() {
    return this.#room.isDriver && this.task !== "all" && !this.#undone && !this.#try;
  }

  /**
   * Puts something under its line; or if that is not shown, above the files.
   * @param {{ path: string, line: number, quote: string }} place
   * @param {(isPlaced: boolean) => HTMLElement} make
   */
  #put(place, make) {
    const line = locate(this.#files, place);
    const row = line && this.#rows.get(line);
    if (row) row.after(make(true));
    else this.#lost.prepend(make(false));
  }

  /** @param {File} file */
  #listed(file) {
    const go = () => this.#visit(this.#rows.get(file), "start");
    const status = h(
      "b",
      { class: file.status, title: file.status },
      file.status === "changed" ? "M" : file.status?.[0].toUpperCase(),
    );
    return h(
      "li",
      {},
      h("button", { type: "button", click: go }, status, h("span", {}, visible(file.path)), ...totals(file)),
    );
  }

  /**
   * @param {string} label
   * @param {string} command
   * @param {File} file
   */
  #dropper(label, command, file) {
    const drop = button(label, (event) => {
      event.preventDefault();
      if (file.uncertain && drop.textContent === label) drop.textContent = "Others' lines may go too. Drop?";
      else return this.#run(command);
    });
    return drop;
  }

  /**
   * @param {File} file
   * @param {HTMLDetailsElement} box
   */
  #addToFile(file, box) {
    this.#rows.set(file, /** @type {HTMLElement} */ (box.firstElementChild));
    if (!this.#mayDrop) return;
    box.firstElementChild?.append(this.#dropper("Drop file", `/undo ${this.task} yes ${word(file.path)}`, file));
  }

  /**
   * @param {File} file
   * @param {Line} line
   * @param {HTMLElement} row
   */
  #addToLine(file, line, row) {
    this.#rows.set(line, row);
    row.tabIndex = -1;
    if (line.starts !== undefined && this.#mayDrop) {
      row.append(this.#dropper("Drop hunk", `/undo hunk ${this.task} ${word(file.path)} ${line.starts}`, file));
    } else if (line.number) {
      const place = { path: file.path, line: line.number, quote: quote(line) };
      row.addEventListener("click", () => getSelection()?.type !== "Range" && this.#write(place, row));
    }
  }

  /**
   * @param {Comment} comment
   * @param {boolean} isPlaced
   */
  #comment({ id, from, text, sent, path, line }, isPlaced) {
    const mayRemove = from === this.#room.me || this.#room.isDriver;
    const about = [!isPlaced && `on ${visible(path)}:${line}`, sent && `sent as task ${sent}`].filter(Boolean);
    const remove = button("Remove comment", () => this.#run(`/comment remove ${id}`), { icon: "close", look: "bare" });
    return h(
      "aside",
      { class: sent ? "comment sent" : "comment" },
      h("p", {}, h("bdi", {}, from), h("small", {}, about.join(" · ")), h("br"), visible(text)),
      mayRemove && remove,
    );
  }

  /**
   * Opens the form under a line. What was typed under another comes along.
   * @param {{ path: string, line: number, quote: string }} place
   * @param {HTMLElement} row
   */
  #write(place, row, text = this.#draft?.form.querySelector("textarea")?.value ?? "") {
    const field = h("textarea", { "aria-label": "Comment", rows: 2, placeholder: "What should change here?" });
    field.value = text;
    const close = () => {
      this.#draft?.form.remove();
      this.#draft = undefined;
      row.focus();
    };
    const send = async () => {
      const number = locate(this.#files, place)?.number;
      if (!number) return void (this.#news.textContent = "That line has gone. Choose another for your comment.");
      if (field.readOnly) return;
      field.readOnly = true;
      const ok = await this.#run(`/comment ${this.task} ${word(`${place.path}:${number}`)} ${field.value}`);
      field.readOnly = false;
      if (ok) close();
    };
    field.addEventListener("keydown", (event) => {
      if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
      event.preventDefault();
      (event.key === "Enter" ? send : close)();
    });
    close();
    const buttons = h("footer", {}, button("Cancel", close), button("Add comment", send, { look: "primary" }));
    this.#draft = { ...place, form: h("aside", { class: "draft" }, field, buttons) };
    row.after(this.#draft.form);
    field.focus();
    this.#draft.form.scrollIntoView({ block: "nearest" });
  }

  /** @param {string} command */
  async #run(command) {
    const { ok, text } = await this.#room.say(command);
    [this.#news.textContent, this.#news.className] = [text, ok ? "" : "error"];
    return ok;
  }

  /**
   * @param {HTMLElement | undefined} row
   * @param {ScrollLogicalPosition} block
   */
  #visit(row, block) {
    row?.closest("details")?.setAttribute("open", "");
    row?.focus({ preventScroll: true });
    row?.scrollIntoView({ block });
  }

  /**
   * @param {string} selector
   * @param {number} step
   */
  #jump(selector, step) {
    const all = /** @type {HTMLElement[]} */ ([...this.#body.querySelectorAll(selector)]);
    const side = step > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
    const beyond = all.filter((row) => !this.#cursor || this.#cursor.compareDocumentPosition(row) & side);
    this.#visit(beyond.at(step > 0 ? 0 : -1), selector.includes("number") ? "nearest" : "start");
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches("textarea")) return;
    if (JUMPS[event.key]) this.#jump(...JUMPS[event.key]);
    else if ((event.key === "c" || event.key === "Enter") && target.dataset.number) target.click();
    else return;
    event.preventDefault();
  }
}

/**
 * Opens each diff that the room sends, and keeps the open one up to date.
 * @param {Room} room
 */
export function reviews(room) {
  /** @type {Review | undefined} */
  let review;
  let reloading = 0;
  const open = () => (review?.box.open ? review : undefined);
  room.on("pick", (frame) => {
    if (!frame.files || frame.task === undefined) return;
    if (open()?.task !== frame.task) {
      if (reloading > 0) return; // the one that asked for it has closed
      document.querySelector("dialog")?.close();
      review = new Review(room, frame.task);
    }
    review?.show(frame);
  });
  room.on("comments", () => open()?.drawComments());

  /** @type {(number | undefined)[]} the tasks that were undone or redone since the open diff was fetched */
  const changed = [];
  async function update() {
    const shown = open()?.task;
    if (!changed.splice(0).some((task) => shown === task || shown === "all")) return;
    reloading++;
    await room.say(`/diff ${shown}`);
    reloading--;
  }
  room.on("notice", ({ task, undone, ts = 0 }) => {
    if (undone === undefined || (room.replaying && ts <= recall("undone"))) return;
    remember("undone", ts);
    changed.push(task);
    if (!room.replaying) update();
  });
  rememberOnLeaving("review", () => (review ? open()?.place : recall("review")));
  room.on("welcome", () => {
    const place = !review && recall("review");
    if (place) (review = new Review(room, place.frame.task)).restore(place);
    else open()?.drawComments();
    update();
  });
}
