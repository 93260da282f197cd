// Images for an agent: one that is pasted or dropped goes to the driver's home in the sandbox, and the line gets its @path.
import { send } from "../files.js";

const TYPES = /^image\/(png|jpeg|gif|webp)$/;
const FOR_AGENT = /^\/(ai|try)\s/;

/**
 * @param {import("../room.js").Room} room
 * @param {HTMLTextAreaElement} field
 */
export function acceptImages(room, field) {
  /** @param {string} text */
  const complain = (text) => room.emit("notice", { level: "error", text });

  /** @param {File} image */
  async function attach(image) {
    const path = `~/image-${Math.random().toString(36).slice(2, 8)}.${image.type.replace("image/", "")}`;
    field.readOnly = true; // so that the line is not sent without it
    const response = await send(room, new File([image], path), "");
    field.readOnly = false;
    if (!response?.ok) return response && complain(`The image is not attached. ${(await response.text()).trim()}`);
    const line = field.value.trimEnd();
    field.value = `${line.startsWith("/") ? line : `/ai ${line}`.trimEnd()} @${path} `;
    field.focus();
    field.dispatchEvent(new Event("input"));
  }

  /**
   * @param {Event} event
   * @param {DataTransfer | null} data
   */
  async function take(event, data) {
    const files = [...(data?.files ?? [])];
    if (!files.length || !files.every(({ type }) => type.startsWith("image/"))) return;
    event.preventDefault();
    event.stopPropagation();
    delete document.body.dataset.drop;
    for (const file of files) {
      if (!room.isDriver) return complain("Only a driver may give an agent an image. /drive asks for that.");
      if (TYPES.test(file.type)) await attach(file);
      else complain(`${file.name} is not attached: an image must be a PNG, JPEG, GIF or WebP.`);
    }
  }

  // An office program puts a picture of the copied text beside it.
  field.addEventListener("paste", (event) => {
    if (!event.clipboardData?.types.includes("text/rtf")) take(event, event.clipboardData);
  });
  addEventListener(
    "drop",
    (event) => (event.target === field || FOR_AGENT.test(field.value)) && take(event, event.dataTransfer),
    { capture: true },
  );
}
