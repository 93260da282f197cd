// The notices that only this page was given. The room's history lacks them, so they are put back among it.
import { recall, remember } from "./memory.js";

/** @import { Frames } from "./frames.d.ts" */

const MOST_KEPT = 100;

/**
 * @param {Frames["notice"]} notice
 * @param {number} after the time of the latest chat before it
 */
export function keepAside({ level, text, actions }, after) {
  const kept = [...(recall("asides") ?? []), { _chat: "notice", level, text, actions, after }];
  remember("asides", kept.slice(-MOST_KEPT));
}

/**
 * @param {any[]} history the room's frames
 * @returns {any[]} those and the kept notices, each where it stood
 */
export function withAsides(history) {
  /** @type {{ after: number }[]} */
  const kept = recall("asides") ?? [];
  const merged = history.flatMap((frame) => {
    const before = kept.filter(({ after }) => after < frame.ts).length;
    return [...kept.splice(0, before), frame];
  });
  return [...merged, ...kept];
}
