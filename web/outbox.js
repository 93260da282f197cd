// What a member has done and the room has not yet heard or answered. Each frame has a number, by which the room
// knows one that comes twice, so all can be sent again after a drop.
import { recall, remember, rememberOnLeaving } from "./memory.js";

/** @import { Message, Result } from "./frames.d.ts" */
/**
 * @typedef {object} Entry
 * @property {{ n: number, text?: string, term?: string, b64?: string }} frame a message or a command has `text`
 * @property {number} since when it was given, in milliseconds
 * @property {number} after the time of the latest chat that the page had then
 * @property {string} [typist] for keys, who had that terminal's keyboard then
 * @property {"heard" | "stranded"} [state] it waits for its result; or for the member to send it again
 * @property {(result: Result) => void} [settle]
 */

const MOST_ENTRIES = 10_000;
const KEYS_MS = 30_000; // after this long, the screen that they were typed at may be quite another

export class Outbox {
  /** @type {Entry[]} */ entries = [];
  /** @type {((frame: object) => void) | undefined} while there is a connection */ write;
  #last = 0;
  /** The number of the last key that a reload took, unless the room turns out to have had it. */ #forgotten = 0;
  #changed;

  /** @param {() => void} changed called when a message or a command comes, goes or is heard */
  constructor(changed) {
    this.#changed = changed;
    rememberOnLeaving("key", () => this.entries.findLast(isKeys)?.frame.n ?? this.#forgotten);
  }

  get unheard() {
    return this.entries.filter(({ state }) => !state);
  }

  /**
   * Takes up what a reload has left.
   * @param {(result: Result) => void} settle gets their results
   */
  load(settle) {
    const { last = 0, entries = [] } = recall("outbox") ?? {};
    [this.#last, this.entries] = [last, entries.map((/** @type {Entry} */ entry) => ({ ...entry, settle }))];
    this.#forgotten = recall("key") ?? 0;
  }

  /**
   * @param {object} frame
   * @param {Pick<Entry, "after" | "typist" | "settle">} facts
   * @returns {boolean} there was room for it
   */
  add(frame, facts) {
    if (this.entries.length >= MOST_ENTRIES) return false;
    const n = ++this.#last;
    /** @type {Entry} */
    const entry = { ...facts, since: Date.now(), frame: { ...frame, n, ...("text" in frame && { id: n }) } };
    this.entries.push(entry);
    if (!isKeys(entry)) this.#keep(this.entries);
    this.write?.(entry.frame);
    return true;
  }

  /** @param {number} n the room has had every frame up to this one */
  heard(n) {
    this.#last = Math.max(this.#last, n); // a reload loses count of keys
    if (n >= this.#forgotten) this.#forgotten = 0;
    const arrived = this.unheard.filter(({ frame }) => frame.n <= n);
    for (const entry of arrived) entry.state = "heard";
    this.entries = this.entries.filter((entry) => entry.state !== "heard" || isSaid(entry));
    if (!arrived.every(isKeys)) this.#keep(this.entries);
  }

  /** @param {Result} result */
  settle(result) {
    const entry = this.entries.find(({ frame }) => frame.n === result.id);
    this.#keep(this.entries.filter((other) => other !== entry));
    entry?.settle?.(result);
  }

  /** @param {Entry} entry one that is stranded */
  resend(entry) {
    this.entries = this.entries.filter((other) => other !== entry);
    this.add(entry.frame, { after: entry.after, settle: entry.settle });
  }

  /**
   * Sorts out what a new connection is to send again.
   * @param {boolean} resumed the room has kept this page's place
   * @param {Message[]} said the member's own messages, in the room's history
   * @param {(entry: Entry) => boolean} isUndisturbed whether nobody else has typed where these keys were to go
   * @returns {boolean} keys were dropped
   */
  resume(resumed, said, isUndisturbed) {
    const keys = this.entries.filter(isKeys);
    // All or none: a line with a piece missing may do harm.
    const keepsKeys = resumed && keys.every((entry) => Date.now() - entry.since < KEYS_MS && isUndisturbed(entry));
    this.#keep(this.entries.filter((entry) => isSaid(entry) || (isKeys(entry) ? keepsKeys : resumed)));
    if (!resumed) this.strand(said);
    const wereDropped = this.#forgotten > 0 || (keys.length > 0 && !keepsKeys);
    this.#forgotten = 0;
    return wereDropped;
  }

  /**
   * The room no longer knows what it has heard from this page, so nothing goes again unless the member says so.
   * @param {Message[]} said as for `resume`
   */
  strand(said) {
    for (const entry of this.entries.filter(isSaid)) {
      const { n: id, text } = entry.frame;
      const shown = said.findIndex((message) => message.text === text && message.ts > entry.after);
      if (shown >= 0) {
        said.splice(shown, 1);
        this.settle({ id, ok: true, text: "" });
      } else if (entry.state === "heard") {
        const isCommand = /^\/[^/]/.test(text ?? "");
        this.settle({ id, ok: !isCommand, text: isCommand ? `The room had ${text}, but its answer was lost.` : "" });
      } else {
        entry.state = "stranded";
      }
    }
    this.#keep(this.entries);
  }

  /** @param {Entry[]} entries */
  #keep(entries) {
    this.entries = entries;
    // Keys may be a password, so they are never stored.
    remember("outbox", { last: this.#last, entries: entries.filter((entry) => !isKeys(entry)) });
    this.#changed();
  }
}

/** @param {Entry} entry */
function isKeys({ frame }) {
  return frame.b64 !== undefined;
}

/** @param {Entry} entry */
export function isSaid({ frame }) {
  return frame.text !== undefined;
}
