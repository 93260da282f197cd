// Runs first in a preview's page, and is no part of the room's. It leads the page's calls to the shared ports, whatever
// local name it has for them. A call to another origin has no cookies, so it gets the member's key.
{
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const { key, ports = "", prefix } = script.dataset;
  const shared = ports.split(" ").map((pair) => pair.split("="));
  const names = ["localhost", "127.0.0.1", location.hostname];
  script.remove();

  // Where previews share an address, the browser has the app's cookies under a prefix.
  if (prefix) {
    const all = () => String(Reflect.get(Document.prototype, "cookie", document)).split("; ");
    Object.defineProperty(document, "cookie", {
      configurable: true,
      get: () =>
        all()
          .flatMap((cookie) => (cookie.startsWith(prefix) ? cookie.slice(prefix.length) : []))
          .join("; "),
      set(cookie) {
        Reflect.set(Document.prototype, "cookie", prefix + String(cookie).trimStart(), document);
      },
    });
  }

  /** @param {string | URL} address */
  const lead = (address) => {
    const url = new URL(address, document.baseURI);
    const [, origin] =
      shared.find(
        ([port, at]) => url.host === new URL(at).host || (url.port === port && names.includes(url.hostname)),
      ) ?? [];
    if (!origin || url.host === location.host) return address;
    const base = url.protocol.startsWith("ws") ? origin.replace("http", "ws") : origin;
    const proof = origin === location.origin ? "" : `${url.search ? "&" : "?"}hh-key=${key}`;
    return base + url.pathname + url.search + proof;
  };

  const plainFetch = fetch;
  window.fetch = async (input, options) => {
    if (!(input instanceof Request)) return plainFetch(lead(input), options);
    if (lead(input.url) === input.url) return plainFetch(input, options);
    const request = new Request(input, options);
    const { method, headers, mode, credentials, cache, redirect, signal } = request;
    const body = ["GET", "HEAD"].includes(method) ? null : await request.blob();
    return plainFetch(lead(request.url), { method, headers, mode, credentials, cache, redirect, signal, body });
  };
  XMLHttpRequest.prototype.open = new Proxy(XMLHttpRequest.prototype.open, {
    apply: (open, request, [method, address, ...rest]) =>
      Reflect.apply(open, request, [method, lead(address), ...rest]),
  });
  /** @type {ProxyHandler<any>} */
  const led = {
    construct: (kind, [address, ...rest], made) => Reflect.construct(kind, [lead(address), ...rest], made),
  };
  window.WebSocket = new Proxy(WebSocket, led);
  window.EventSource = new Proxy(EventSource, led);
}
