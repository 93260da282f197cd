// The way in: the link's token, the form that asks for a name, and what is remembered for a reload.
import { fill, h, icon } from "./dom.js";

/** @import { Room } from "./room.js" */

const NO_TOKEN = "This address is missing the part after the #. Open the whole link that the owner gave you.";
const WORDS = {
  guest: ["Join the room", "People and AI agents share a chat and live terminals here. You start by watching."],
  watch: ["Watch the room", "With this link you can read the terminals and chat, but never type in them."],
  as: ["Join the room", "This link is yours alone. It lets you in under your own name, whenever you come."],
  owner: ["Enter as the owner", "Answer questions and grant rights from this device. The link is for one browser."],
};

/** Moves the token out of the address bar, where a shared screen would show it. */
function takeToken() {
  const given = location.hash.slice(1).match(/^[\w-]+/)?.[0];
  if (given && given !== sessionStorage.getItem("token")) {
    sessionStorage.clear();
    sessionStorage.setItem("token", given);
  }
  history.replaceState(null, "", location.pathname);
  return sessionStorage.getItem("token") ?? "";
}

function newTicket() {
  return [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {Room} room */
export function entrance(room) {
  const token = takeToken();
  const kind = /** @type {const} */ (["owner", "watch", "as"]).find((word) => token.startsWith(`${word}-`)) ?? "guest";
  const asksName = kind === "guest" || kind === "watch";
  // A tab keeps its own ticket. A new tab finds it again by the name, whichever day's link it has, or else by the link.
  const kept = () => `ticket ${asksName ? `${kind} ${name.value.trim()}` : token}`;
  const name = h("input", {
    id: "name",
    required: true,
    maxlength: 64,
    autocomplete: "nickname",
    autocapitalize: "none",
    spellcheck: "false",
    "aria-describedby": "refusal",
  });
  const problem = h("p", { id: "refusal", class: "problem", role: "alert" });
  const waiting = h("p", { class: "waiting", role: "status" });
  const submit = h("button", { class: "button primary" }, kind === "owner" ? "Enter" : "Join");
  const form = h(
    "form",
    { submit: (event) => (event.preventDefault(), join()) },
    h("img", { src: "icon.svg", alt: "hh", width: 44, height: 44 }),
    h("h1", {}, WORDS[kind][0]),
    h("p", {}, WORDS[kind][1]),
    token && asksName && h("label", {}, "Your name", name),
    problem,
    token && submit,
    waiting,
  );
  const element = h("main", { class: "entrance" }, form);

  function join() {
    const own = sessionStorage.getItem("ticket");
    // The page proposes its first ticket, so that the name is its own even if the room's answer never comes.
    if (!own && !localStorage.getItem(kept())) localStorage.setItem(kept(), newTicket());
    room.join({ name: name.value.trim(), token, ticket: own ?? localStorage.getItem(kept()) ?? "" }, own !== null);
  }

  let shown = "";
  function update() {
    if (shown === room.phase) return;
    shown = room.phase;
    const words = token ? room.reason : NO_TOKEN;
    element.hidden = room.phase !== "outside" && room.phase !== "joining";
    submit.disabled = room.phase === "joining";
    fill(problem, words && icon("warning"), words);
    fill(waiting, submit.disabled && "Waiting for the room. The owner may have to let you in.");
    if (room.phase === "outside") requestAnimationFrame(() => (asksName ? name : submit).focus());
    if (!room.ticket && (room.phase === "outside" || room.phase === "ended") && room.me) forget();
  }

  function forget() {
    sessionStorage.removeItem("ticket");
    // Only one who chose to leave is forgotten. For anyone else it is the way back to their home.
    if (!asksName || (room.phase === "outside" && !room.reason)) localStorage.removeItem(kept());
  }

  room.on("change", update);
  room.on("ticket", ({ ticket }) => {
    sessionStorage.setItem("ticket", ticket);
    localStorage.setItem(kept(), ticket);
    if (asksName) for (const storage of [sessionStorage, localStorage]) storage.setItem("name", room.me);
  });
  addEventListener("hashchange", () => location.reload());

  name.value = sessionStorage.getItem("name") ?? localStorage.getItem("name") ?? "";
  update();
  if (sessionStorage.getItem("ticket")) join();
  return element;
}
