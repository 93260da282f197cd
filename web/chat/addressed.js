// The room repeats what someone asks of an agent as the command that does it. This heads it with whom it is for,
// and whether the agent is only asked, or is to act.
import { h } from "../dom.js";

/** @type {[RegExp, string][]} each finds whom it is for, and the words */
const FORMS = [
  [/^\/ai steer (\S+) ([^]*)/, "Steer"],
  [/^\/ai plan (\S+) ([^]*)/, "Plan"],
  [/^\/ai go (\S+)$/, "Carry out the plan"],
  [/^\/ai (\S+) !([^]*)/, "Task"],
  [/^\/ai (\S+) ([^]*)/, ""],
  [/^\/try (\d+) !?([^]*)/, "Follow-up"],
  [/^\/try ([^!]+) !([^]*)/, "Try"],
];

/**
 * @param {string} text
 * @returns {{ heading: import("../dom.js").Child[], words: string }}
 */
export function addressed(text) {
  for (const [form, deed] of FORMS) {
    const [, whom, words = ""] = form.exec(text) ?? [];
    if (!whom) continue;
    const to = h("span", { class: "to" }, deed === "Follow-up" ? `try ${whom}` : `@${whom}`);
    return { heading: [deed && h("span", { class: "to does" }, deed), deed && " ", to, " "], words };
  }
  return { heading: [], words: text };
}
