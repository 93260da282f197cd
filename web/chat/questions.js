// The room's open questions, each with its buttons.
import { announce, button, h } from "../dom.js";
import { diff } from "./diff.js";
import { visible } from "./text.js";

/** @import { Question } from "../frames.d.ts" */

const FEW_LINES = 8; // with more, some may be hidden behind the buttons
const GUARD_MS = 400; // a click that was meant for whatever stood there before is not an answer

/** @param {import("../room.js").Room} room */
export function questions(room) {
  const element = h("section", { class: "questions", "aria-label": "Questions" });
  /** @type {Map<number, HTMLElement>} */
  const cards = new Map();
  /** Those that the room has not repeated since the connection came back. @type {Set<number>} */
  let doubtful = new Set();
  let guard = 0;

  /** The cards move whenever one comes or goes. */
  function moved() {
    /** @param {boolean} disabled */
    const set = (disabled) => element.querySelectorAll("fieldset").forEach((buttons) => (buttons.disabled = disabled));
    set(true);
    clearTimeout(guard);
    guard = setTimeout(() => set(false), GUARD_MS);
  }

  /** @param {Question} question */
  function card({ id, text, diff: patch, choices = [], approvals }) {
    /** @param {{ yes: boolean, choice?: string }} answer */
    const answering = (answer) => () => room.send({ _room: "answer", id, ...answer });
    const [lead, ...rest] = visible(text).split("\n");
    const lines = rest.length + (patch?.split("\n").length ?? 0);
    const heading = approvals ? `${approvals} people must agree` : "Waiting for your answer";
    return h(
      "article",
      { class: "question" },
      h("small", {}, heading, lines > FEW_LINES && ` · ${lines} lines to read`),
      h(
        "div",
        { class: "asked", tabindex: 0 },
        h("p", {}, lead),
        rest.length > 0 && h("pre", {}, rest.join("\n")),
        patch && diff(patch),
      ),
      h(
        "fieldset",
        { "aria-label": lead },
        button("Yes", answering({ yes: true }), { look: "primary" }),
        button("No", answering({ yes: false })),
        ...choices.map(({ key, label }) =>
          button(label[0].toUpperCase() + label.slice(1), answering({ yes: true, choice: key })),
        ),
      ),
    );
  }

  /** @param {number} id */
  function remove(id) {
    cards.get(id)?.remove();
    if (cards.delete(id)) moved();
  }

  room.on("ask", (question) => {
    const fresh = card(question);
    if (doubtful.delete(question.id) && cards.get(question.id)?.textContent === fresh.textContent) return;
    remove(question.id);
    cards.set(question.id, element.appendChild(fresh));
    moved();
    announce(`A question for you: ${question.text}`);
  });
  room.on("settled", ({ id }) => remove(id));
  room.on("reset", () => (doubtful = new Set(cards.keys())));
  room.on("welcome", () => doubtful.forEach(remove));
  room.on("change", () => room.isHere || [...cards.keys()].forEach(remove));
  return element;
}
