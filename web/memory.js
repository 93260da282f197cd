// What this tab remembers across a reload.

const PREFIX = "place.";

/**
 * @param {string} key
 * @returns {any} null if nothing was remembered
 */
export function recall(key) {
  return JSON.parse(sessionStorage.getItem(PREFIX + key) ?? "null");
}

/**
 * @param {string} key
 * @param {unknown} value one that the browser has no room for is forgotten
 */
export function remember(key, value) {
  try {
    sessionStorage.setItem(PREFIX + key, JSON.stringify(value ?? null));
  } catch {
    sessionStorage.removeItem(PREFIX + key);
  }
}

/**
 * For what changes too often to be stored each time. A phone discards a hidden page without a word.
 * @param {string} key
 * @param {() => unknown} value
 */
export function rememberOnLeaving(key, value) {
  addEventListener("pagehide", () => remember(key, value()));
  document.addEventListener("visibilitychange", () => remember(key, value()));
}

export function forgetAll() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}
