// Where messages and commands are written, with the room's completions.
import { button, fill, h, narrow } from "../dom.js";
import { acceptImages } from "./images.js";

/** @import { Frames } from "../frames.d.ts" */

const COMPLETED_LETTERS = 200;
const REMEMBERED = 100;

/** @param {import("../room.js").Room} room */
export function composer(room) {
  /** @type {Frames["completions"]["items"]} */
  let items = [];
  let chosen = -1;
  /** @type {string[]} */
  const sent = [];
  let recalled = 0;
  const list = h("ul", { id: "completions", role: "listbox", "aria-label": "Completions", tabindex: -1, hidden: true });
  const field = h("textarea", {
    rows: 1,
    placeholder: "Message, or / for commands",
    "aria-label": "Message",
    "aria-autocomplete": "list",
    "aria-controls": "completions",
    enterkeyhint: "send",
    input: edited,
    keydown,
    blur: () => offer([]),
  });
  const send = button("Send", submit, { icon: "send", look: "bare" });
  const beforeCursor = () => field.value.slice(0, field.selectionStart);

  /** Of a long line, the room needs only the start and the end. */
  function toComplete() {
    const letters = [...beforeCursor()];
    const ends = [...letters.slice(0, COMPLETED_LETTERS / 5), " … ", ...letters.slice(-COMPLETED_LETTERS)];
    return (letters.length > COMPLETED_LETTERS ? ends : letters).join("");
  }

  function fit() {
    field.style.height = "auto";
    field.style.height = field.value ? `${field.scrollHeight}px` : "";
    send.disabled = !field.value.trim();
    sessionStorage.setItem("draft", field.value.slice(0, 100_000));
  }

  function edited() {
    const line = toComplete();
    fit();
    offer([]);
    // Past a command's first words comes prose, in which only an @ starts a name.
    if (/^\/\S*( \S*){0,2}$|(^|\s)@\S*$/.test(line)) room.send({ _room: "complete", text: line });
  }

  /** @param {string} text */
  function write(text, completes = true) {
    field.value = text;
    if (completes) edited();
    else fit();
  }

  /** @param {typeof items} offered */
  function offer(offered, index = -1) {
    [items, chosen] = [offered, index];
    const options = items.map(({ word, usage, summary }, at) => {
      const mousedown = (/** @type {Event} */ event) => (event.preventDefault(), accept(word));
      return h(
        "li",
        { id: `completion-${at}`, role: "option", "aria-selected": String(at === chosen), mousedown },
        h("code", {}, h("b", {}, word), usage && ` ${usage}`),
        summary && h("small", {}, summary),
      );
    });
    fill(list, ...options);
    list.hidden = !items.length;
    field.setAttribute("aria-activedescendant", options[chosen]?.id ?? "");
    options[chosen]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {string} word */
  function accept(word) {
    const ending = word.endsWith("/") ? "" : " "; // a folder's name goes on
    field.setRangeText(word + ending, beforeCursor().search(/\S*$/), field.selectionStart, "end");
    edited();
  }

  async function submit() {
    const text = field.value;
    if (!text.trim() || field.readOnly) return;
    sent.splice(0, sent.push(text) - REMEMBERED);
    recalled = sent.length;
    write("");
    field.focus();
    const { ok } = await room.run(text);
    if (!ok && !field.value) write(text, false); // completions would cover the reason
  }

  /** @param {KeyboardEvent} event */
  function keydown(event) {
    // Safari ends a composition before it reports the Enter that did so, with this code.
    if (event.isComposing || event.keyCode === 229 || event.shiftKey) return;
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (items.length && (event.key === "Tab" || (event.key === "Enter" && chosen >= 0))) {
      accept(items[Math.max(chosen, 0)].word);
    } else if (event.key === "Enter") {
      submit();
    } else if (event.key === "Escape") {
      offer([]);
    } else if (step && field.value === (sent[recalled] ?? "")) {
      recalled = Math.min(Math.max(recalled + step, 0), sent.length);
      write(sent[recalled] ?? "");
    } else if (step && items.length) {
      offer(items, ((chosen < 0 && step < 0 ? 0 : chosen) + step + items.length) % items.length);
    } else {
      return;
    }
    event.preventDefault();
  }

  room.on("completions", (frame) => {
    if (frame.text === toComplete() && document.activeElement === field) offer(frame.items);
  });
  room.on("draft", ({ text }) => {
    if (field.value.trim()) recalled = sent.push(field.value); // the Up key brings it back
    write(text);
    field.focus();
  });
  room.on("change", () => {
    field.disabled = room.phase === "ended";
    send.disabled = field.disabled || !field.value.trim();
  });
  acceptImages(room, field);
  narrow.addEventListener("change", edited);
  field.value = sessionStorage.getItem("draft") ?? "";
  send.disabled = !field.value;
  return {
    element: h("div", { class: "composer" }, list, h("div", { class: "field" }, field, send)),
    focus: () => field.focus(),
  };
}
