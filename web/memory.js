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

export function forgetAll() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}
