// The top of the page: the room, its sandbox, who is here, and what is amiss with the connection or the sandbox.
import { avatar, button, h, icon, refresh, spinner } from "./dom.js";
import { showFiles } from "./files.js";
import { placeInLine } from "./hands.js";
import { toggleTheme } from "./theme.js";

/** @import { Room } from "./room.js" */

const FACES = 4;
/** @type {Record<string, string>} */
const STATES = {
  starting: "Starting the sandbox",
  paused: "Paused",
  stopped: "No sandbox",
  error: "The sandbox failed",
};
/** @type {Record<string, string>} */
const NETWORKS = { allowlist: "listed hosts only", none: "no network", open: "open network" };

/**
 * @param {Room} room
 * @param {Room["members"][number]} member
 */
function person(room, { name, kind }) {
  const { owner, drivers, sudoers, own } = room.acl;
  const [drives, isAgent] = [drivers.includes(name), kind === "agent"];
  const role = name === owner ? "Owner" : drives ? "Driver" : own?.includes(name) ? "Own terminal" : "Watcher";
  const facts = [
    isAgent ? (drives ? "Agent, may act" : "Agent, advises only") : role,
    name !== owner && sudoers.includes(name) && "sudo",
    placeInLine(room, name),
  ];
  /** @type {(label: string, command: string) => HTMLElement} */
  const action = (label, command) => {
    const element = button(label, () => room.run(`/${command} ${name}`));
    element.dataset.key = name;
    element.ariaLabel = `${label} ${name}`;
    return element;
  };
  const mayChange = name !== owner && (room.isOwner || (name === room.me && drives));
  return h(
    "li",
    { "data-key": `member ${name}` },
    avatar(name, isAgent),
    h(
      "div",
      {},
      h("b", {}, h("bdi", {}, name), name === room.me && h("small", {}, " you")),
      h("small", {}, facts.filter(Boolean).join(" · ")),
    ),
    mayChange && (drives ? action("Revoke", "revoke") : action("Grant", "grant")),
  );
}

/**
 * @param {Room} room
 * @param {HTMLElement} notify the button that allows notifications
 */
export function header(room, notify) {
  const [title, sandbox, list] = [h("h1"), h("span", { class: "sandbox", role: "status" }), h("ul")];
  const faces = h("button", { class: "button quiet faces", popovertarget: "people" });
  const people = h(
    "section",
    { id: "people", popover: true, "aria-label": "Members" },
    h("h2", {}, "In this room"),
    list,
    button("Leave the room", () => room.leave(), { look: "quiet" }),
  );
  const files = button("Files", () => showFiles(room), { icon: "files", look: "bare" });
  room.on("change", () => {
    const { members, status } = room;
    const ready = [status.backend, NETWORKS[status.network ?? ""]].filter(Boolean).join(" · ");
    title.textContent = room.name;
    const state = status.paused ? "paused" : status.state;
    sandbox.dataset.state = state;
    refresh(sandbox, h("span", {}, STATES[state] ?? ready));
    files.hidden = !(room.isDriver && room.isLive);
    faces.ariaLabel = `Members: ${members.length}`;
    const shown = members.slice(0, FACES).map(({ name, kind }) => avatar(name, kind === "agent"));
    refresh(faces, h("span", {}, ...shown), String(members.length));
    refresh(list, ...members.map((member) => person(room, member)));
  });
  return h(
    "header",
    { class: "top" },
    h("img", { src: "icon.svg", alt: "hh", width: 26, height: 26 }),
    title,
    sandbox,
    faces,
    people,
    files,
    notify,
    button("Switch between light and dark", toggleTheme, { icon: "theme", look: "bare" }),
  );
}

/** @param {Room} room */
export function banner(room) {
  const element = h("div", { class: "banner", role: "status" });
  room.on("change", () => {
    element.dataset.phase = room.phase;
    if (room.phase === "away") {
      refresh(
        element,
        spinner(),
        h("b", {}, "Reconnecting…"),
        button("Try now", () => room.retry()),
      );
    } else if (room.phase === "ended") {
      refresh(
        element,
        icon("warning"),
        h("b", {}, room.reason),
        button("Join again", () => room.leave()),
      );
    } else if (room.status.paused) {
      const cure = room.isOwner
        ? "Resume it from your terminal, with /sbx resume."
        : `${room.acl.owner} can resume it.`;
      refresh(element, icon("pause"), h("span", {}, h("b", {}, "The sandbox is paused. "), cure));
    } else {
      refresh(element);
    }
  });
  return element;
}
