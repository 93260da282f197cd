// Puts the page together. Each part shows what the room says and sends frames back; none decides anything.
import { Attention } from "./attention.js";
import { Chat } from "./chat/chat.js";
import { composer } from "./chat/composer.js";
import { picks } from "./chat/pick.js";
import { questions } from "./chat/questions.js";
import { reviews } from "./chat/review.js";
import { unsent } from "./chat/unsent.js";
import { h, icon, narrow, refresh } from "./dom.js";
import { entrance } from "./entrance.js";
import { acceptDrops } from "./files.js";
import { banner, header } from "./header.js";
import { news } from "./news.js";
import "./press.js";
import { Room } from "./room.js";
import { desktopTab, previewTabs } from "./sandbox/tabs.js";
import { followPolicy } from "./seat.js";
import { Tabs } from "./tabs.js";
import { guardClosing, steerFocus } from "./terminal/focus.js";
import { LiveTerminal } from "./terminal/live.js";

const room = new Room();
const terminal = new LiveTerminal(room);
const tabs = new Tabs(room, terminal);
const chat = new Chat(room);
const writing = composer(room);
const asked = questions(room);
const attention = new Attention(room);
const aside = news(room, () => narrow.matches && page.dataset.side === "terminal");
const switcher = h("nav", { class: "switcher", "aria-label": "View" });
const page = h(
  "div",
  { class: "page", hidden: true, "data-side": sessionStorage.getItem("side") ?? "chat" },
  header(room, attention.button),
  banner(room),
  switcher,
  h("main", {}, tabs.element, chat.element, aside.element, asked, writing.element),
);
let unread = 0;

/** @param {string} side which of the two a narrow screen shows */
function turnTo(side) {
  page.dataset.side = side;
  sessionStorage.setItem("side", side);
  aside.dismiss();
  showUnread();
}

function seesChat() {
  return !document.hidden && (!narrow.matches || page.dataset.side === "chat");
}

function showUnread() {
  unread = seesChat() ? 0 : unread;
  attention.count(unread + asked.childElementCount);
  /** @type {(side: "terminal" | "chat", label: string, count: number) => HTMLElement} */
  const choice = (side, label, count) =>
    h(
      "button",
      { "aria-pressed": String(page.dataset.side === side), "data-key": side, click: () => turnTo(side) },
      icon(side),
      label,
      count > 0 && h("span", { class: "count" }, String(count)),
    );
  refresh(
    switcher,
    choice("terminal", "Terminal", room.isOwner ? room.terminals.hands.length : 0),
    choice("chat", "Chat", unread),
  );
}

room.on("change", () => (page.hidden = room.phase === "outside" || room.phase === "joining"));
room.on("result", ({ term }) => term && turnTo("terminal"));
room.on("message", (frame) => {
  if (room.replaying || (frame.task && frame.style !== "done" && frame.style !== "failed") || seesChat()) return;
  unread++;
  showUnread();
});
for (const kind of /** @type {const} */ (["welcome", "ask", "settled", "terminals"])) room.on(kind, showUnread);
room.on("welcome", () => narrow.matches || page.contains(document.activeElement) || writing.focus());
document.addEventListener("visibilitychange", showUnread);

/**
 * The terminal and the desktop take Tab and Esc for themselves, so this key is the way out of them.
 * @param {KeyboardEvent} event
 */
function changeSides(event) {
  if (event.key !== "F2") return;
  event.preventDefault();
  event.stopPropagation();
  const leaving = tabs.element.contains(document.activeElement);
  turnTo(leaving ? "chat" : "terminal");
  (leaving ? writing : tabs).focus();
}
addEventListener("keydown", changeSides, { capture: true });

// A phone's keyboard covers the page without resizing it.
visualViewport?.addEventListener("resize", () => {
  if (visualViewport?.scale === 1) page.style.height = `${visualViewport.height}px`;
});

steerFocus(room, tabs);
guardClosing();
followPolicy(room);
writing.element.prepend(unsent(room));
picks(room);
reviews(room);
acceptDrops(room);
desktopTab(room, tabs);
previewTabs(room, tabs);
document.body.append(page, entrance(room));
