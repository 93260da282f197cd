// The tabs: one for each of the room's terminals, and any that other parts of the page add.
import { absence, button, dialog, h, icon, refresh, touch } from "./dom.js";
import { hands, placeInLine } from "./hands.js";
import { recall, remember } from "./memory.js";
import { overview } from "./terminal/overview.js";

/** @import { IconName } from "./dom.js" */
/** @import { Room } from "./room.js" */

/**
 * @typedef {object} Pane what a tab shows
 * @property {HTMLElement} element
 * @property {() => void} focus
 * @property {() => void} [close] its tab is no longer the chosen one
 *
 * @typedef {Pane & { search: () => void, select: () => void }} TerminalPane
 *
 * @typedef {object} Extra a tab that is not a terminal
 * @property {string} label
 * @property {IconName} icon
 * @property {() => Promise<Pane>} open called each time that it is chosen
 */

const CROWD = 3; // terminals, from which an overview is offered

export class Tabs {
  /** @type {Map<Extra, number>} each with a number of its own */ #extras = new Map();
  #added = 0;
  /** @type {{ extra: Extra, pane?: Pane } | undefined} */ #chosen;
  /** @type {Element | null} the tab that was last brought into view */ #revealed = null;
  #strip = h("div", { role: "tablist", "aria-label": "Terminals", keydown: (event) => this.#step(event) });
  #tools = h("div", { class: "tools" });
  #panel = h("div", { class: "panel", role: "tabpanel", "aria-label": "The chosen tab" });
  /** @type {Room} */ #room;
  /** @type {TerminalPane} */ #terminal;

  element = h(
    "section",
    { class: "work", "aria-label": "Terminals" },
    h("div", { class: "tabs" }, this.#strip, this.#tools),
    this.#panel,
  );

  /**
   * @param {Room} room
   * @param {TerminalPane} terminal shows whichever one the room sends
   */
  constructor(room, terminal) {
    [this.#room, this.#terminal] = [room, terminal];
    this.#panel.append(terminal.element);
    this.#tools.before(hands(room, (term) => this.#watch(term)));
    room.on("change", () => this.#draw());
    new ResizeObserver(() => this.#reveal()).observe(this.#strip);

    /** @type {Extra} */
    const survey = { label: "Overview", icon: "grid", open: async () => overview(room) };
    let id = 0;
    room.on("view", (view) => {
      if (view.overview) this.choose(survey);
      else if (this.#chosen?.extra === survey || view.id !== id) this.choose(undefined);
      id = view.id;
    });
    room.on("welcome", () => {
      const before = [...this.#extras.keys()].find(({ label }) => label === recall("extra"));
      if (before) this.choose(before);
    });
  }

  /**
   * @param {Extra} extra
   * @returns {() => void} removes it
   */
  add(extra) {
    this.#extras.set(extra, ++this.#added);
    this.#draw();
    return () => {
      this.#extras.delete(extra);
      if (this.#chosen?.extra === extra) this.choose(undefined);
      this.#draw();
    };
  }

  /** @param {Extra | undefined} extra without one, the terminal */
  async choose(extra) {
    if (extra === this.#chosen?.extra) return;
    this.#chosen?.pane?.close?.();
    this.#chosen?.pane?.element.remove();
    /** @type {{ extra: Extra, pane?: Pane } | undefined} */
    const chosen = extra && { extra };
    this.#chosen = chosen;
    remember("extra", extra?.label);
    this.#terminal.element.hidden = Boolean(extra);
    this.#draw();
    if (!chosen) return;
    const pane = await chosen.extra.open().catch(() => failure(chosen.extra));
    if (chosen !== this.#chosen) return pane.close?.();
    chosen.pane = pane;
    this.#panel.append(pane.element);
  }

  focus() {
    (this.#chosen?.pane ?? this.#terminal).focus();
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    const tabs = /** @type {HTMLElement[]} */ ([...this.#strip.children]);
    const at = tabs.indexOf(/** @type {HTMLElement} */ (event.target));
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (to !== undefined) tabs.at(to)?.focus();
  }

  /** @param {string} term */
  #watch(term) {
    this.choose(undefined);
    this.#room.send({ _sbx: "watch", term });
  }

  /** @param {Element} element */
  #isInSight(element) {
    const [inner, outer] = [element.getBoundingClientRect(), this.#strip.getBoundingClientRect()];
    return inner.left >= outer.left && inner.right <= outer.right;
  }

  #reveal() {
    this.#revealed = this.#strip.querySelector("[aria-selected=true]");
    this.#revealed?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** @param {Room["terminals"]["list"][number]} terminal */
  #terminalTab({ name, owner, code, root }) {
    const { view, terminals } = this.#room;
    const place = placeInLine(this.#room, owner);
    return tab(
      `term ${name}`,
      !this.#chosen && view.term === name,
      () => this.#watch(name),
      icon(root ? "warning" : "terminal"),
      h("bdi", {}, name),
      code !== undefined && h("small", { class: code ? "bad" : "" }, `exit ${code}`),
      place &&
        h(
          "span",
          { class: "hand", role: "img", "aria-label": place },
          icon("hand"),
          `${terminals.hands.indexOf(owner ?? "") + 1}`,
        ),
      view.fresh.includes(name) && h("span", { class: "fresh", role: "img", "aria-label": "new output" }),
    );
  }

  #draw() {
    const room = this.#room;
    const extras = [...this.#extras].map(([extra, id]) =>
      tab(`extra ${id}`, extra === this.#chosen?.extra, () => this.choose(extra), icon(extra.icon), extra.label),
    );
    const all = [...room.terminals.list.map((terminal) => this.#terminalTab(terminal)), ...extras];
    if (all[0] && all.every((one) => one.tabIndex < 0)) all[0].tabIndex = 0;
    const wasInSight = this.#revealed && this.#isInSight(this.#revealed); // a mark on another tab can push it out
    refresh(this.#strip, ...all);
    if (wasInSight || this.#strip.querySelector("[aria-selected=true]") !== this.#revealed) this.#reveal();
    const mayOpen = room.isDriver && room.isLive && !room.may.no_open;
    const showsTerminal = !this.#chosen && room.status.state === "ready";
    refresh(
      this.#tools,
      mayOpen && button("New terminal", () => askForTerminal(room), { icon: "plus", look: "bare" }),
      room.terminals.list.length >= CROWD &&
        button("Overview", () => room.send({ _sbx: "watch", overview: true }), { icon: "grid", look: "bare" }),
      showsTerminal &&
        touch.matches &&
        button("Select text", () => this.#terminal.select(), { icon: "copy", look: "bare" }),
      showsTerminal &&
        button("Scroll back and search", () => this.#terminal.search(), { icon: "search", look: "bare" }),
    );
  }
}

/**
 * @param {string} key
 * @param {boolean} chosen
 * @param {() => unknown} click
 * @param {import("./dom.js").Child[]} children
 */
function tab(key, chosen, click, ...children) {
  const state = { "aria-selected": String(chosen), tabindex: chosen ? 0 : -1 };
  return h("button", { role: "tab", "data-key": key, click, ...state }, ...children);
}

/**
 * @param {Extra} extra
 * @returns {Pane}
 */
function failure(extra) {
  const words = absence("warning", `${extra.label} could not be loaded`, "A reload tries again, and keeps your place.");
  const reload = button("Reload", () => location.reload());
  return { element: h("div", { class: "empty" }, ...words, reload), focus: () => reload.focus() };
}

/** @param {Room} room */
function askForTerminal(room) {
  const plain = { autocapitalize: "none", spellcheck: "false" };
  const name = h("input", { required: true, autofocus: true, pattern: "\\S+", placeholder: "tests", ...plain });
  const command = h("input", { placeholder: "A shell, if you leave this empty", ...plain });
  const problem = h("p", { class: "problem", role: "alert" });
  const opening = h("button", { class: "button primary" }, "Open");
  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    opening.disabled = true;
    const result = await room.say(`/term new ${name.value} ${command.value}`);
    opening.disabled = false;
    if (result.ok) box.close();
    else problem.textContent = result.text;
  }
  const fields = [h("label", {}, "Name", name), h("label", {}, "Command", command)];
  const box = dialog("New terminal", h("form", { submit }, ...fields, problem, opening));
}
