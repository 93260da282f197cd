// Uploads and downloads, for drivers: by dropping a file on the page, or from a dialog.
import { button, dialog, h, icon } from "./dom.js";

/** @import { Room } from "./room.js" */

const CHANGED = 412;
const CUT_SHORT = "The transfer was cut short. A folder must be packed first, with tar or zip.";

/**
 * @param {Room} room
 * @param {string} path in the sandbox, from the workspace
 * @param {string} query
 */
function get(room, path, query = "") {
  const headers = { authorization: `Bearer ${room.ticket}` };
  return fetch(`files/${encodeURIComponent(path)}${query}`, { headers }).catch(
    () => new Response(CUT_SHORT, { status: 502 }),
  );
}

/**
 * Sends a file, with its progress and a button to cancel it. `fetch` cannot tell the progress.
 * @param {Room} room
 * @param {File} file
 * @param {string} tag of the file that it may replace; empty for none
 * @returns {Promise<Response | undefined>} nothing if it was cancelled
 */
export function send(room, file, tag) {
  const request = new XMLHttpRequest();
  const bar = h("progress", { max: file.size, value: 0, "aria-label": "Sent" });
  const cancel = button("Cancel", () => request.abort());
  const toast = h("div", { class: "toast", role: "status" }, h("span", {}, `Uploading ${file.name}`), bar, cancel);
  document.body.append(toast);
  request.open("PUT", `files/${encodeURIComponent(file.name)}`);
  request.setRequestHeader("authorization", `Bearer ${room.ticket}`);
  request.setRequestHeader(tag ? "if-match" : "if-none-match", tag ? `"${tag}"` : "*");
  request.upload.addEventListener("progress", ({ loaded }) => (bar.value = loaded));
  request.upload.addEventListener("load", () => (cancel.disabled = true)); // it is too late for that
  request.addEventListener("loadend", () => toast.remove());
  return new Promise((resolve) => {
    request.addEventListener("load", () => resolve(new Response(request.responseText, { status: request.status })));
    request.addEventListener("error", () => resolve(new Response(CUT_SHORT, { status: 502 })));
    request.addEventListener("abort", () => resolve(undefined));
    request.send(file);
  });
}

/**
 * @param {string} name
 * @param {string} why
 * @returns {Promise<boolean>}
 */
function mayReplace(name, why) {
  return new Promise((resolve) => {
    const box = dialog(
      `Replace ${name}?`,
      h("p", {}, why),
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
 * Asks before it sends a file that would replace another, and again if that one changes meanwhile.
 * @param {Room} room
 * @param {File} file
 * @returns {Promise<Response | undefined>} nothing if the person thought better of it
 */
async function save(room, file) {
  for (let why = "The workspace has a file of that name already."; ;) {
    const outlook = await get(room, file.name, `?upload=${file.size}`);
    if (!outlook.ok) return outlook;
    const tag = (await outlook.text()).trim();
    if (tag && !(await mayReplace(file.name, why))) return;
    const response = await send(room, file, tag);
    if (response?.status !== CHANGED) return response;
    why = "Someone wrote a file of that name while yours was on its way.";
  }
}

/**
 * @param {Room} room
 * @param {File[]} files
 */
async function upload(room, files) {
  for (const file of files) {
    const response = await save(room, file);
    if (response && !response.ok) {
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
  const response = await get(room, path);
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
