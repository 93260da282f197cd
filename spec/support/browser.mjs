// Drives one Chromium or Firefox for spec/support/browser.lua. Each line on stdin is a piece of Playwright code and the
// page to run it on, and each line on stdout is its result.
import { createInterface } from "node:readline";

const [library, kind, executablePath] = process.argv.slice(2);
const playwright = await import(`${library}/index.mjs`);
// A Firefox that Playwright has not patched is driven by WebDriver BiDi.
const browser = await playwright[kind].launch({ executablePath, channel: { firefox: "moz-firefox" }[kind] });
const AsyncFunction = (async () => {}).constructor;
const pages = new Map();

/** A page with storage of its own, which notes its errors and any request to another site. */
async function open(url, options) {
  const page = await (await browser.newContext(options)).newPage();
  page.setDefaultTimeout(30_000);
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/.test(message.text()) && page.faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => new URL(request.url()).origin === new URL(url).origin || page.faults.push(request.url()),
  );
  await page.goto(url);
  return page;
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, code, values } = JSON.parse(line);
  try {
    if (!code) pages.set(id, await open(...values));
    const value = code && (await new AsyncFunction("page", "a", "b", code)(pages.get(id), ...values));
    console.log(JSON.stringify({ value }));
  } catch (error) {
    const shown = await pages
      .get(id)
      ?.innerText("body", { timeout: 1000 })
      .catch(() => "");
    console.log(JSON.stringify({ error: `${error.message}\nThe page shows:\n${shown?.slice(-2000)}` }));
  }
}
await browser.close();
