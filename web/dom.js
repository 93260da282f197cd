// Makes elements. Strings always become text, so nothing that anyone says is ever markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 *   a function listens for the event of that name; false and undefined are left out
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * Makes a change, after which the focus is on the element with the same `data-key` as before.
 * @param {Element} element
 * @param {() => void} change
 */
function keepingFocus(element, change) {
  const key = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  change();
  if (!key || element.contains(document.activeElement)) return;
  const heir = /** @type {HTMLElement | null} */ (element.querySelector(`[data-key="${CSS.escape(key)}"]`));
  heir?.focus({ preventScroll: true });
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  keepingFocus(element, () => element.replaceChildren(...present(children)));
}

/**
 * Like `fill`, but changes only what differs, so that no click in progress and no scrolling is lost. An element that
 * stays keeps its listeners, so give each that does something else another `data-key`.
 * @param {Element} element
 * @param {Child[]} children
 */
export function refresh(element, ...children) {
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  keepingFocus(element, () => patchChildren(element, wanted));
}

/**
 * A button whose words have changed is another button, so a press that began on the old one does nothing.
 * @param {Node} old
 * @param {Node} fresh
 */
function standsFor(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) return old.nodeName === fresh.nodeName;
  const isSame = old.nodeName === fresh.nodeName && old.getAttribute("data-key") === fresh.getAttribute("data-key");
  return isSame && (!fresh.matches(".button") || old.textContent === fresh.textContent);
}

/**
 * @param {Element} element
 * @param {Node[]} wanted
 */
function patchChildren(element, wanted) {
  const spare = [...element.childNodes].filter((old) => !wanted.includes(old));
  const nodes = wanted.map((fresh) => {
    const at = fresh.parentNode === element ? -1 : spare.findIndex((old) => standsFor(old, fresh));
    return at < 0 ? fresh : patch(spare.splice(at, 1)[0], fresh);
  });
  for (const old of spare) old.remove();
  nodes.forEach((node, at) => {
    if (element.childNodes[at] !== node) element.insertBefore(node, element.childNodes[at] ?? null);
  });
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  old.nodeValue = fresh.nodeValue;
  if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    patchChildren(old, [...fresh.childNodes]);
  }
  return old;
}

const ICONS = {
  bell: "M6.5 16.5V11a5.5 5.5 0 0 1 11 0v5.5M4.5 16.5h15M10.5 20h3",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 9V4H4v11h5",
  diff: "M12 4v9M7.5 8.5h9M7.5 19h9",
  down: "M6 9l6 6 6-6",
  eye: "M2.5 12S6 5.5 12 5.5 21.5 12 21.5 12 18 18.5 12 18.5 2.5 12 2.5 12zM12 9.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z",
  files: "M3.5 6.5h6l2 2.5h9v10h-17z",
  grid: "M4.5 4.5h6v6h-6zM13.5 4.5h6v6h-6zM4.5 13.5h6v6h-6zM13.5 13.5h6v6h-6z",
  hand: "M8 13V6m3.3 5V4m3.4 7V5M18 8v7a6 6 0 0 1-11 3l-3-5",
  keyboard: "M3 6.5h18v11H3zM7 10.5h.01M10.3 10.5h.01M13.7 10.5h.01M17 10.5h.01M8 14h8",
  larger: "M14 4.5h5.5V10M10 19.5H4.5V14M19.5 4.5L14 10M4.5 19.5L10 14",
  pause: "M9 5.5v13M15 5.5v13",
  plus: "M12 5v14M5 12h14",
  screen: "M3 5h18v11.5H3zM9 20h6M12 16.5V20",
  search: "M10.5 4.5a6 6 0 1 0 0 12 6 6 0 0 0 0-12zM15 15l5 5",
  send: "M12 19V5M6 11l6-6 6 6",
  smaller: "M19.5 10H14V4.5M4.5 14H10v5.5M14 10l6-6M10 14l-6 6",
  spark: "M12 3.5l2.2 6.3 6.3 2.2-6.3 2.2-2.2 6.3-2.2-6.3L3.5 12l6.3-2.2z",
  stop: "M6 6h12v12H6z",
  terminal: "M5 7l5 5-5 5M12.5 17.5H19",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 4v16M12 8.5h7M12 12h8M12 15.5h7",
  undo: "M8.5 5L4 9.5 8.5 14M4 9.5h10.5a5 5 0 0 1 0 10H11",
  up: "M6 15l6-6 6 6",
  warning: "M12 4l9 15.5H3zM12 10v4.5M12 17h.01",
};

/** @typedef {keyof typeof ICONS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const [svg, path] = [document.createElementNS(namespace, "svg"), document.createElementNS(namespace, "path")];
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} act until any promise of its settles, further presses do nothing
 * @param {{ icon?: IconName, look?: "primary" | "quiet" | "bare", disabled?: boolean, repeats?: boolean }} options
 *   a bare button shows only its icon; one that `repeats` takes both clicks of a double click
 */
export function button(label, act, options = {}) {
  let isBusy = false;
  /** @param {MouseEvent} event */
  async function click(event) {
    if (isBusy) return;
    isBusy = true;
    try {
      await act(event);
    } finally {
      isBusy = false;
    }
  }
  const name = options.look === "bare" ? label : undefined;
  const attributes = { type: "button", class: `button ${options.look ?? ""}`, "data-key": label, click };
  return h(
    "button",
    { ...attributes, title: name, "aria-label": name, disabled: options.disabled, "data-repeats": options.repeats },
    options.icon && icon(options.icon),
    !name && label,
  );
}

/**
 * A member's mark, whose colour follows from the name.
 * @param {string} name
 * @param {boolean} isAgent
 */
export function avatar(name, isAgent) {
  const letters = [...name];
  const mark = h("span", { class: isAgent ? "avatar agent" : "avatar", "aria-hidden": "true" });
  const hue = letters.reduce((sum, letter) => (sum * 47 + (letter.codePointAt(0) ?? 0) * 29) % 360, 0);
  mark.append(isAgent ? icon("spark") : (letters[0] ?? "").toUpperCase());
  mark.style.setProperty("--hue", String(hue));
  return mark;
}

export function spinner() {
  return h("span", { class: "spinner" });
}

/**
 * What an element of the class `empty` holds, in place of something that is not there.
 * @param {IconName | "spinner"} mark
 * @param {string} title
 * @param {string} [words]
 */
export function absence(mark, title, words) {
  return [mark === "spinner" ? spinner() : icon(mark), h("h2", {}, title), h("p", {}, words)];
}

/**
 * Opens a dialog over the page. It is removed when it closes.
 * @param {string} title
 * @param {Child[]} children
 */
export function dialog(title, ...children) {
  const close = button("Close", () => element.close(), { icon: "close", look: "bare" });
  /** @type {HTMLDialogElement} */
  const element = h(
    "dialog",
    { "aria-label": title, close: () => element.remove() },
    h("header", {}, h("h2", {}, title), close),
    h("div", { class: "dialog-body" }, ...children),
  );
  element.addEventListener("mousedown", (event) => event.target === element && element.close());
  document.body.append(element);
  element.showModal();
  return element;
}

const announcer = h("div", { class: "unseen", "aria-live": "polite", id: "announcer" });
document.body.append(announcer);

/**
 * Has a screen reader say something.
 * @param {string} words
 */
export function announce(words) {
  announcer.append(h("p", {}, words.slice(0, 1000)));
  if (announcer.childElementCount > 10) announcer.firstElementChild?.remove();
}

/** Whether the page shows the terminal and the chat one at a time. The style sheets have the same width. */
export const narrow = matchMedia("(max-width: 760px)");

/** Whether the main pointer is a finger. */
export const touch = matchMedia("(pointer: coarse)");
