// The WebSocket to the room. It notices when that has died, which a browser can take minutes to do, and tries again.

const RETRY_MS = [250, 500, 1000, 2000, 4000];
const IDLE_MS = 20_000; // of silence, before a ping
const ANSWER_MS = 4000; // for a sign that the room has heard
const OPEN_MS = 10_000;
const GREETING_MS = 90_000; // the owner may be deciding
const SLOWEST_BYTES_EACH_MS = 4;

/**
 * @typedef {object} Ends
 * @property {() => object} hello the first frame
 * @property {(frame: any) => void} hear
 * @property {() => void} lost
 */

export class Line {
  /** @type {WebSocket | undefined} */ #socket;
  /** The length of each frame that the room has yet to acknowledge, by its number. @type {Map<number, number>} */
  #owed = new Map();
  #failures = 0;
  #timer = 0;
  #ends;

  /** @param {Ends} ends */
  constructor(ends) {
    this.#ends = ends;
  }

  get isDown() {
    return !this.#socket;
  }

  connect() {
    this.hangUp();
    const socket = new WebSocket(socketAddress("frames"));
    this.#socket = socket;
    this.#await(OPEN_MS);
    socket.onopen = () => {
      socket.send(JSON.stringify(this.#ends.hello()));
      this.#await(GREETING_MS);
    };
    socket.onmessage = ({ data }) => this.#hear(JSON.parse(data));
    socket.onclose = () => this.#lose();
  }

  connectSoon() {
    this.hangUp();
    const pause = RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)];
    this.#timer = setTimeout(() => this.connect(), pause * (0.5 + Math.random()));
  }

  hangUp() {
    clearTimeout(this.#timer);
    this.#owed.clear();
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
  }

  /** @param {any} frame */
  send(frame) {
    const text = JSON.stringify(frame);
    this.#socket?.send(text);
    if (!frame.n) return;
    this.#owed.set(frame.n, text.length);
    if (this.#owed.size === 1) this.#listen();
  }

  /** @param {any} frame */
  #hear(frame) {
    if (frame._room === "placed") this.#failures = 0;
    if (frame._room === "heard") for (const n of this.#owed.keys()) if (n <= frame.to) this.#owed.delete(n);
    this.#listen();
    this.#ends.hear(frame);
  }

  /** Waits for the room's next frame. On a bad line a long frame is slow, and each failure earns more patience. */
  #listen() {
    const patience = ANSWER_MS * (1 + this.#failures);
    const [oldest] = this.#owed.values();
    if (oldest) return this.#await(patience + oldest / SLOWEST_BYTES_EACH_MS);
    this.#await(IDLE_MS, () => {
      this.send({ _room: "ping" });
      this.#await(patience);
    });
  }

  /** @param {number} ms */
  #await(ms, late = () => this.#lose()) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(late, ms);
  }

  #lose() {
    this.hangUp();
    this.#ends.lost();
  }
}

/** @param {string} path from the page's own address, which a proxy may have put under a prefix */
export function socketAddress(path) {
  return new URL(path, location.href).href.replace(/^http/, "ws");
}
