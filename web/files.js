// Uploads and downloads, for drivers: by dropping a file on the page, or from a dialog.
import { button, dialog, h, icon, spinner } from "./dom.js";

/** @import { Room } from "./room.js" */

const EXISTS = 412;

/**
 * @param {Room} room
 * @param {string} path in the sandbox, from the workspace
 * @param {RequestInit} request
 */
async function call(room, path, request = {}) {
  const headers = { ...request.headers, authorization: `Bearer ${room.ticket}` };
  return fetch(`files/${encodeURIComponent(path)}`, { ...request, headers }).catch(
    () => new Response("The transfer was cut short. A folder must be packed first, with tar or zip.", { status: 502 }),
  );
}

/**
 * @param {string} name
 * @returns {Promise<boolean>}
 */
function mayReplace(name) {
  return new Promise((resolve) => {
    const box = dialog(
      `Replace ${name}?`,
      h("p", {}, "The workspace has a file of that name already."),
      h(
        "footer",
        {},
        button("Keep it", () => box.close()),
        button("Replace", () => box.close("yes"), { look: "primary" }),
      ),
    );
    box.addEventListener("close", () => resolve(box.returnValue === "yes"));
  });
}

/**
 * @param {Room} room
 * @param {File[]} files
 */
async function upload(room, files) {
  for (const file of files) {
    const toast = h("div", { class: "toast", role: "status" }, spinner(), `Uploading ${file.name}…`);
    document.body.append(toast);
    let response = await call(room, file.name, { method: "PUT", body: file, headers: { "if-none-match": "*" } });
    if (response.status === EXISTS && (await mayReplace(file.name))) {
      response = await call(room, file.name, { method: "PUT", body: file });
    }
    toast.remove();
    if (!response.ok && response.status !== EXISTS) {
      room.emit("notice", { level: "error", text: `${file.name}: ${(await response.text()).trim()}` });
    }
  }
}

/**
 * @param {Room} room
 * @param {string} path
 * @returns {Promise<string>} what went wrong, if anything
 */
async function download(room, path) {
  const response = await call(room, path);
  if (!response.ok) return response.text();
  const file = await response.blob().catch(() => undefined);
  if (!file) return "The transfer was cut short.";
  const href = URL.createObjectURL(file);
  h("a", { href, download: path.split("/").at(-1) }).click();
  URL.revokeObjectURL(href);
  return "";
}

/** @param {Room} room */
export function showFiles(room) {
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  chooser.addEventListener("change", () => {
    upload(room, [...(chooser.files ?? [])]);
    box.close();
  });
  const path = h("input", {
    required: true,
    placeholder: "build/report.pdf",
    autocapitalize: "none",
    spellcheck: "false",
  });
  const problem = h("p", { class: "problem", role: "alert" });
  const fetching = h("button", { class: "button" }, "Download");
  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    fetching.disabled = true;
    problem.textContent = await download(room, path.value.trim());
    fetching.disabled = false;
    if (!problem.textContent) box.close();
  }
  const box = dialog(
    "Files",
    h(
      "div",
      { class: "dropzone" },
      icon("files"),
      h("p", {}, "Drop files anywhere on the page to put them in the workspace."),
      button("Choose files", () => chooser.click(), { look: "primary" }),
      chooser,
    ),
    h("form", { submit }, h("label", {}, "Download a file, by its path in the workspace", path), problem, fetching),
  );
}

/** @param {Room} room */
export function acceptDrops(room) {
  const { dataset } = document.body;
  addEventListener("dragover", (event) => {
    if (room.phase !== "in" || !event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    dataset.drop = room.isDriver ? "Drop to upload to the workspace" : "Only drivers can upload files";
  });
  addEventListener("dragleave", (event) => event.relatedTarget || delete dataset.drop);
  addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    delete dataset.drop;
    document.querySelector("dialog")?.close();
    if (room.isDriver) upload(room, [...event.dataTransfer.files]);
  });
}
