// The connection to the room, which comes back when it drops, and what the room has said about itself.

/** @import { Comment, Frames, Result, TryFacts } from "./frames.d.ts" */
/** @typedef {"outside" | "joining" | "in" | "away" | "ended"} Phase */

const FAMILIES = ["_sbx", "_chat", "_room", "_ai", "_perm"];
const RETRY_MS = [250, 500, 1000, 2000, 4000];
const PING_MS = 10_000;
const FRAME_BYTES = 1024 * 1024;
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
  /** @type {Frames["view"]} */ view = { term: "main", fresh: [] };
  /** @type {TryFacts[]} */ tries = [];
  /** @type {Map<number, number>} the try of each task that is in one */ forks = new Map();
  /** @type {Map<number | "all", Comment[]>} by the task whose diff they are on */ comments = new Map();

  /** @type {Map<string, ((frame: any) => unknown)[]>} */ #listeners = new Map();
  /** @type {Map<number, (result: Result) => void>} */ #pending = new Map();
  /** @type {WebSocket | undefined} */ #socket;
  /** @type {any[]} what came before the welcome */ #early = [];
  #hello = { name: "", token: "", ticket: "" };
  #nextId = 1;
  #failures = 0;
  #silences = 0;
  #retry = 0;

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
    this.on("tries", (frame) => (this.tries = frame.list));
    this.on("state", ({ task, fork }) => fork && this.forks.set(task, fork));
    this.on("comments", (frame) => this.comments.set(frame.task, frame.list));
    this.on("reset", () => ([this.tries, this.comments, this.forks] = [[], new Map(), new Map()]));
    this.on("ticket", (frame) => this.#keep(frame));
    for (const kind of /** @type {const} */ (["roster", "acl", "status", "terminals", "view", "ticket"])) {
      this.on(kind, () => this.emit("change", {}));
    }
    this.on("result", (frame) => this.#pending.get(frame.id)?.(frame));
    this.on("quit", () => this.leave());
    this.on("detach", () => this.leave());
    setInterval(() => this.#checkPulse(), PING_MS);
    addEventListener("online", () => this.retry());
    document.addEventListener("visibilitychange", () => this.retry());
  }

  /** It says who this is, in a request to the door. */
  get ticket() {
    return this.#hello.ticket;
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

  /** @param {object} frame dropped while the connection is down */
  send(frame) {
    if (this.phase === "in") this.#socket?.send(JSON.stringify(frame));
  }

  /**
   * Sends a message or a command, and waits for its result.
   * @param {string} text
   * @returns {Promise<Result>}
   */
  async say(text) {
    const frame = { _chat: "say", text, id: this.#nextId++ };
    const { id } = frame;
    if (this.phase !== "in") return { id, ok: false, text: "You are not connected, so that was not sent." };
    if (new Blob([JSON.stringify(frame)]).size > FRAME_BYTES) {
      return { id, ok: false, text: "That is too long for a message. Send it as a file." };
    }
    const result = await new Promise((resolve) => {
      this.#pending.set(id, resolve);
      this.send(frame);
    });
    this.#pending.delete(id);
    return result;
  }

  /**
   * Like `say`, and shows any reply in the chat.
   * @param {string} text
   */
  async run(text) {
    const result = await this.say(text);
    if (result.text) this.emit("notice", { level: result.ok ? "reply" : "error", text: result.text });
    return result;
  }

  /**
   * Opens another WebSocket, to a route of the door's that asks who this is.
   * @param {string} path
   */
  socket(path) {
    return new WebSocket(socketAddress(path), ["hh", this.ticket]);
  }

  /** @param {{ name: string, token: string, ticket: string }} hello */
  join(hello) {
    this.#hello = hello;
    this.#enter("joining");
    this.#connect();
  }

  leave() {
    this.send({ _room: "leave" });
    this.#hangUp();
    this.#hello.ticket = "";
    this.#enter("outside");
  }

  /** Tries now, if the connection is down. */
  retry() {
    if (this.phase === "away" && !this.#socket) this.#connect();
  }

  /** @param {Phase} phase */
  #enter(phase, reason = "") {
    [this.phase, this.reason] = [phase, reason];
    this.emit("change", {});
  }

  /** @param {Frames["ticket"]} frame */
  #keep(frame) {
    if (this.#hello.ticket && this.#hello.ticket !== frame.ticket) {
      this.emit("notice", { level: "warn", text: "You were away too long to keep your place, so you joined afresh." });
    }
    [this.#hello.ticket, this.watchOnly] = [frame.ticket, frame.watch_only === true];
  }

  #connect() {
    this.#hangUp();
    const socket = new WebSocket(socketAddress("frames"));
    [this.#socket, this.#early, this.#silences] = [socket, [], 0];
    socket.onopen = () => socket.send(JSON.stringify({ _room: "hello", page: true, ...this.#hello }));
    socket.onmessage = (event) => this.#hear(JSON.parse(event.data));
    socket.onclose = () => this.#lost();
  }

  #hangUp() {
    clearTimeout(this.#retry);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = undefined;
    }
    const text = "The connection ended before the room answered.";
    for (const [id, resolve] of this.#pending) resolve({ id, ok: false, text });
  }

  #lost() {
    this.#hangUp();
    if (this.phase === "joining") {
      return this.#enter("outside", "The room does not answer. It may have closed, or the network is down.");
    }
    const pause = RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)];
    this.#retry = setTimeout(() => this.#connect(), pause * (0.5 + Math.random()));
    this.#enter("away");
  }

  /** A browser can take minutes to notice that a connection has died. */
  #checkPulse() {
    if (!this.#socket || this.phase === "joining") return; // the owner may be deciding
    if (++this.#silences > 2) this.#lost();
    else if (this.#silences === 2) this.send({ _room: "ping" });
  }

  /** @param {any} frame */
  #hear(frame) {
    this.#silences = 0;
    if (frame._room === "bye" && frame.retry && this.phase === "away") {
      this.#lost();
    } else if (frame._room === "bye") {
      this.#hangUp();
      this.#hello.ticket = "";
      this.#enter(this.phase === "in" ? "ended" : "outside", frame.text);
    } else if (frame._room === "welcome") {
      this.#welcome(frame);
    } else if (this.phase === "in") {
      this.#dispatch(frame);
    } else {
      this.#early.push(frame);
    }
  }

  /** @param {any} frame */
  #dispatch(frame) {
    this.emit(frame[FAMILIES.find((family) => family in frame) ?? ""], frame);
  }

  /** @param {Frames["welcome"]} frame */
  #welcome(frame) {
    const term = this.phase === "away" ? this.view.term : sessionStorage.getItem("term");
    [this.name, this.me, this.#failures] = [frame.room, frame.name, 0];
    this.replaying = true;
    this.emit("reset", {});
    for (const early of this.#early.splice(0)) this.#dispatch(early);
    this.replaying = false;
    this.#enter("in");
    this.send({ _sbx: "watch" });
    const stop = this.on("terminals", ({ list }) => {
      stop();
      if (term !== "main" && list.some(({ name }) => name === term)) this.send({ _sbx: "watch", term });
    });
    this.emit("welcome", frame);
  }
}

/**
 * Whether a notice tells how a slow job is getting on, so that the next one outdates it.
 * @param {Frames["notice"]} notice
 */
export function isStep({ level, text }) {
  return level === "info" && text.startsWith(STEP);
}

/** @param {string} path from the page's own address, which a proxy may have put under a prefix */
function socketAddress(path) {
  return new URL(path, location.href).href.replace(/^http/, "ws");
}
