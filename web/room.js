// The connection to the room, which comes back when it drops, and what the room has said about itself.
import { keepAside, withAsides } from "./asides.js";
import { Line, socketAddress } from "./line.js";
import { forgetAll, recall, remember } from "./memory.js";
import { Outbox } from "./outbox.js";

/** @import { Comment, Frames, Result, TryFacts } from "./frames.d.ts" */
/** @typedef {"outside" | "joining" | "in" | "away" | "ended"} Phase */

const FAMILIES = ["_sbx", "_chat", "_room", "_ai", "_perm"];
const DEEDS = ["input", "answer", "watch", "copy"]; // with `say`, the frames that wait out a drop
const FRAME_BYTES = 1024 * 1024 - 64; // less the numbers that the outbox adds
const LOST_KEYS = "What you typed while the connection was down was dropped, since the terminal may have moved on.";
const STEP = "… ";

export class Room {
  /** @type {Phase} */ phase = "outside";
  /** Why the page is outside, or has ended. */ reason = "";
  /** The frames that come now are the room's history. */ replaying = false;
  name = "";
  me = "";
  /** How far the sandbox's start has come. */ step = "";
  watchOnly = false;
  /** @type {Frames["roster"]["members"]} */ members = [];
  /** @type {Frames["acl"]} */ acl = { owner: "", drivers: [], sudoers: [] };
  /** @type {Frames["status"]} */ status = { state: "stopped" };
  /** @type {Frames["terminals"]} */ terminals = { list: [], hands: [] };
  /** @type {Frames["view"]} */ view = { term: "main", id: 0, fresh: [] };
  /** @type {TryFacts[]} */ tries = [];
  /** @type {Map<number, number>} the try of each task that is in one */ forks = new Map();
  /** @type {Map<number | "all", Comment[]>} by the task whose diff they are on */ comments = new Map();
  /** @type {Frames["may"]} what the policy would refuse, and why */ may = {};
  outbox = new Outbox(() => this.emit("change", {}));

  /** @type {Map<string, ((frame: any) => unknown)[]>} */ #listeners = new Map();
  /** @type {any[]} the room's greeting, while it arrives */ #greeting = [];
  #line = new Line({ hello: () => this.#greet(), hear: (frame) => this.#hear(frame), lost: () => this.#lost() });
  #hello = { name: "", token: "", ticket: "" };
  /** The room has given this tab a place, so a lost connection is tried again. */ #isSeated = false;
  /** The time of the latest chat. */ #latest = 0;

  constructor() {
    this.on("roster", (frame) => (this.members = frame.members));
    this.on("acl", (frame) => (this.acl = frame));
    this.on("status", (frame) => ([this.status, this.step] = [frame, ""]));
    this.on("notice", (frame) => {
      if (!isStep(frame) || this.replaying) return;
      this.step = frame.text.slice(STEP.length);
      this.emit("change", {});
    });
    this.on("terminals", (frame) => (this.terminals = frame));
    this.on("view", (frame) => (this.view = frame));
    this.on("may", (frame) => (this.may = frame));
    this.on("tries", (frame) => (this.tries = frame.list));
    this.on("state", ({ task, fork }) => fork && this.forks.set(task, fork));
    this.on("comments", (frame) => this.comments.set(frame.task, frame.list));
    this.on("reset", () => ([this.tries, this.comments, this.forks] = [[], new Map(), new Map()]));
    this.on("ticket", (frame) => {
      [this.#hello.ticket, this.#isSeated, this.watchOnly] = [frame.ticket, true, frame.watch_only === true];
    });
    this.on("notice", (frame) => frame.ts || this.replaying || isStep(frame) || keepAside(frame, this.#latest));
    this.on("view", ({ term }) => remember("term", term));
    this.on("terminals", ({ hands }) => remember("hand", hands.includes(this.me)));
    for (const kind of /** @type {const} */ (["roster", "acl", "status", "terminals", "view", "may", "ticket"])) {
      this.on(kind, () => this.emit("change", {}));
    }
    this.on("result", (frame) => this.outbox.settle(frame));
    this.on("heard", ({ to }) => this.outbox.heard(to));
    this.on("quit", () => this.leave());
    this.on("detach", () => this.leave());
    addEventListener("online", () => this.retry());
    document.addEventListener("visibilitychange", () => this.retry());
  }

  /** It says who this is, in a request to the door. */
  get ticket() {
    return this.#hello.ticket;
  }

  /** Whether this is a member, whose connection is up or will be back. */
  get isHere() {
    return this.phase === "in" || this.phase === "away";
  }

  /** Whether there is a running sandbox at the other end. A connection that is only down will be back. */
  get isLive() {
    return this.phase !== "ended" && this.status.state === "ready" && !this.status.paused;
  }

  get isOwner() {
    return this.me === this.acl.owner;
  }

  get isDriver() {
    return this.acl.drivers.includes(this.me);
  }

  /** @param {string} name */
  isAgent(name) {
    return this.members.some((member) => member.name === name && member.kind === "agent");
  }

  /**
   * @template {keyof Frames} Kind
   * @param {Kind} kind
   * @param {(frame: Frames[Kind]) => unknown} listener
   * @returns {() => void} stops listening
   */
  on(kind, listener) {
    const others = () => (this.#listeners.get(kind) ?? []).filter((other) => other !== listener);
    this.#listeners.set(kind, [...others(), listener]);
    return () => void this.#listeners.set(kind, others());
  }

  /**
   * @template {keyof Frames} Kind
   * @param {Kind} kind
   * @param {Frames[Kind]} frame
   */
  emit(kind, frame) {
    for (const listener of this.#listeners.get(kind) ?? []) listener(frame);
  }

  /** @param {any} frame a deed arrives once, however the connection fares; any other is dropped while that is down */
  send(frame) {
    if (!DEEDS.includes(kindOf(frame))) this.outbox.write?.(frame);
    else if (this.isHere) this.outbox.add(frame, { after: this.#latest, typist: this.#typistOf(frame.term) });
  }

  /**
   * Sends a message or a command, and waits for its result.
   * @param {string} text
   * @returns {Promise<Result>}
   */
  say(text) {
    const frame = { _chat: "say", text };
    return new Promise((settle) => {
      if (new Blob([JSON.stringify(frame)]).size > FRAME_BYTES) {
        settle({ id: 0, ok: false, text: "That is too long for a message. Send it as a file." });
      } else if (!(this.isHere && this.outbox.add(frame, { after: this.#latest, settle }))) {
        settle({ id: 0, ok: false, text: "You are not connected, so that was not sent." });
      }
    });
  }

  /**
   * Like `say`, and shows any reply in the chat.
   * @param {string} text
   */
  async run(text) {
    const result = await this.say(text);
    this.#show(result);
    return result;
  }

  /** @param {string} command whether it has been given and not yet answered, even before a reload */
  awaits(command) {
    return this.outbox.entries.some(({ frame, state }) => frame.text?.trim() === command && state !== "stranded");
  }

  /**
   * Opens another WebSocket, to a route of the door's that asks who this is.
   * @param {string} path
   */
  socket(path) {
    return new WebSocket(socketAddress(path), ["hh", this.ticket]);
  }

  /**
   * @param {{ name: string, token: string, ticket: string }} hello
   * @param {boolean} isSeated this tab was in the room before a reload
   */
  join(hello, isSeated) {
    [this.#hello, this.#isSeated] = [hello, isSeated];
    this.outbox.load((result) => this.#show(result));
    this.#enter("joining");
    this.#line.connect();
  }

  leave() {
    this.send({ _room: "leave" });
    this.#end("outside");
    forgetAll();
  }

  /** Tries now, if the connection is down. */
  retry() {
    if (this.phase === "away" && this.#line.isDown) this.#line.connect();
  }

  /** @param {Result} result */
  #show({ ok, text }) {
    if (text) this.emit("notice", { level: ok ? "reply" : "error", text });
  }

  /** @param {string | undefined} term */
  #typistOf(term) {
    return this.terminals.list.find(({ name }) => name === term)?.typist;
  }

  /** @param {Phase} phase */
  #enter(phase, reason = "") {
    [this.phase, this.reason] = [phase, reason];
    this.emit("change", {});
  }

  /**
   * @param {Phase} phase
   * @param {string} [reason]
   */
  #end(phase, reason) {
    this.#line.hangUp();
    [this.#hello.ticket, this.outbox.write] = ["", undefined];
    this.#enter(phase, reason);
  }

  /** The hello of a new connection, which names this tab so that the room can give it back its place. */
  #greet() {
    const { tab = crypto.getRandomValues(new Uint32Array(2)).join("-"), attempt = 0 } = recall("tab") ?? {};
    const named = { tab, attempt: attempt + 1 };
    remember("tab", named);
    this.#greeting = [];
    return { _room: "hello", page: true, term: recall("term") ?? undefined, ...named, ...this.#hello };
  }

  #lost() {
    this.outbox.write = undefined;
    if (!this.#isSeated) {
      return this.#end("outside", "The room does not answer. It may have closed, or the network is down.");
    }
    this.#line.connectSoon();
    if (this.phase === "in") this.#enter("away");
  }

  /** @param {any} frame */
  #hear(frame) {
    if (frame._room === "bye" && frame.retry && this.#isSeated) {
      if (frame.taken) remember("tab", undefined);
      this.#lost();
    } else if (frame._room === "bye") {
      this.#end(this.phase === "in" ? "ended" : "outside", frame.text);
      this.outbox.strand([]);
    } else if (frame._room === "placed") {
      this.#arrive(frame);
    } else if (this.phase !== "in") {
      this.#greeting.push(frame);
    } else if (!frame.n) {
      this.#dispatch(frame);
    } else {
      if (frame.n > recall("heard")) this.#dispatch(frame);
      remember("heard", Math.max(frame.n, recall("heard")));
      this.send({ _room: "heard", to: frame.n });
    }
  }

  /** @param {any} frame */
  #dispatch(frame) {
    if (frame._chat && frame.ts) this.#latest = frame.ts;
    this.emit(kindOf(frame), frame);
  }

  /**
   * Takes the whole greeting at once, so that the page never shows a part of it.
   * @param {Frames["placed"]} placed
   */
  #arrive({ place, heard }) {
    const resumed = place === recall("place");
    remember("place", place);
    const frames = this.#greeting.splice(0);
    const history = frames.splice(
      0,
      frames.findIndex((frame) => frame._room === "welcome"),
    );
    const [welcome, hadHandUp] = [frames.shift(), recall("hand")];
    [this.name, this.me, this.replaying] = [welcome.room, welcome.name, true];
    this.outbox.heard(heard);
    this.emit("reset", {});
    for (const frame of withAsides(history)) this.#dispatch(frame);
    this.replaying = false;
    for (const frame of frames) this.#dispatch(frame);

    const said = history.filter((frame) => frame._chat === "message" && frame.from === this.me);
    const lostKeys = this.outbox.resume(resumed, said, ({ frame, typist }) =>
      [this.me, typist].includes(this.#typistOf(frame.term)),
    );
    this.outbox.write = (frame) => this.#line.send(frame);
    for (const { frame } of this.outbox.unheard) this.#line.send(frame);
    if (!resumed) remember("heard", 0);
    if (lostKeys) this.emit("notice", { level: "warn", text: LOST_KEYS });
    this.#enter("in");
    // After a long absence the room has let the member go, and their hand with them.
    if (!resumed && hadHandUp && !this.terminals.hands.includes(this.me)) this.run("/hand");
    this.emit("welcome", welcome);
  }
}

/** @param {any} frame */
function kindOf(frame) {
  return frame[FAMILIES.find((family) => family in frame) ?? ""];
}

/**
 * Whether a notice tells how a slow job is getting on, so that the next one outdates it.
 * @param {Frames["notice"]} notice
 */
export function isStep({ level, text }) {
  return level === "info" && text.startsWith(STEP);
}
