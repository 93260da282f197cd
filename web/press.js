// One press does one thing. By the second click of a double click, the button may mean the opposite, or the next
// question may stand in its place. So that click does nothing, wherever it lands.

const CONTROLS = "button:not([data-repeats]), summary, a, [role=option]";
// Not every browser counts taps, so a second one is known by its time and place.
const TAP_MS = 400;
const TAP_PIXELS = 30;

let last = { onControl: false, time: 0, x: 0, y: 0 };
let [isTouch, isSecond] = [false, false];

/** @param {Event} event */
function drop(event) {
  event.preventDefault();
  event.stopPropagation();
}

/** @param {Event} event */
function isOnControl({ target }) {
  return target instanceof Element && target.closest(CONTROLS) !== null;
}

/** @param {MouseEvent} event */
function pressed(event) {
  const { timeStamp: time, screenX: x, screenY: y } = event;
  const follows = isTouch
    ? time - last.time < TAP_MS && Math.hypot(x - last.x, y - last.y) < TAP_PIXELS
    : event.detail > 1;
  isSecond = follows && last.onControl;
  if (isSecond) drop(event);
  else last = { onControl: isOnControl(event), time, x, y };
}

addEventListener("pointerdown", (event) => (isTouch = event.pointerType === "touch"), { capture: true });
addEventListener("mousedown", pressed, { capture: true });
addEventListener("click", (event) => isSecond && event.detail > 0 && drop(event), { capture: true });
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && isOnControl(event) && drop(event), {
  capture: true,
});
