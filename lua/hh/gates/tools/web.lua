-- The fetch and search tools. Both run curl in the sandbox, as the agent, so the allowlist holds.
-- w3m runs there too, so no page is parsed on the host.
local curl = require("hh.http.curl")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local URL_LIMIT = 8 * 1024
local PAGE_LIMIT = 2 * 1024 * 1024
local HEADS_LIMIT = 1024 * 1024 -- more than those of every redirect together
local TEXT_LIMIT = 16000 -- for one call; a small model's context holds little more
local RESULT_LIMIT = 8
local FETCH_SECONDS = 90 -- the owner may be asked first

local web = {}

-- Arguments: the most bytes to pass on, then curl's. It prints every head, then the page; and on stderr any
-- failure, then the page's address, even if `head` has cut it off.
local CURL = [[
bytes=$1 && shift
curl --disable --silent --show-error --globoff --compressed --dump-header - --user-agent hh \
  --location --max-redirs 10 --proto =http,https --proto-redir =http,https \
  --write-out '%{stderr}at %{url_effective}' "$@" | head -c "$bytes"]]

-- Without a home, w3m reads no settings and leaves no files. A page is UTF-8 unless it says otherwise.
local W3M = [[
command -v w3m >/dev/null || exit 127
HOME=/dev/null exec w3m -dump -cols 120 -no-graph -O UTF-8 \
  -o auto_detect=0 -o document_charset=UTF-8 -o display_link_number=1 "$@"]]
local NO_W3M = "this sandbox lacks w3m, which turns a page into text. The owner can install the package w3m in it"

---@class hh.Page
---@field url string after redirects
---@field type string
---@field body string
---@field cut? boolean

---@param task hh.Task
---@param url string
---@return hh.Page?
---@return string? problem
---@return integer? status
local function download(task, url)
  -- Even 127.0.0.1 goes through the proxy, so that the list decides about every address.
  local env = task.sandbox.ports.proxy and { no_proxy = "", NO_PROXY = "" } or nil
  local argv = { "sh", "-c", CURL, "sh", tostring(PAGE_LIMIT + HEADS_LIMIT), "--url", url }
  local running <close>, problem = task.sandbox:spawn(argv, { member = task.agent, env = env })
  if not running then
    return nil, problem
  end
  local status, headers, reason
  repeat
    status, headers, reason = curl.read_head(running.stdout)
  until not (status and (status // 100 == 3 and headers.location or reason:lower() == "connection established"))
  if status and status >= 400 then
    return nil, reason:match("^hh: (.*)") or ("the site answered %d %s"):format(status, text.brief(reason, 100)), status
  end
  local rest, cause = process.collect(running, { limit = PAGE_LIMIT })
  if not rest then
    return nil, cause
  end
  local failure, final = rest.stderr:match("^(.*)at (%S*)$")
  if not (status and final) or failure ~= "" and not rest.truncated then
    return nil, text.last_line(failure or rest.stderr):match(".+") or "the answer is not HTTP"
  end
  return { url = final, type = (headers["content-type"] or ""):lower(), body = rest.stdout, cut = rest.truncated }
end

---Has w3m lay HTML out, and convert text in another character set.
---@param task hh.Task
---@param page hh.Page
---@return string? text
---@return string? problem
local function as_text(task, page)
  local body, charset = text.decode(page.body), page.type:match('charset="?([%w_-]+)')
  local is_html = page.type:find("html") or page.type == "" and body:find("^%s*<")
  if body:sub(1, 1024):find("\0", 1, true) or page.type:find("^application/pdf") then
    return nil, ("%s is not text (%s)"):format(page.url, text.brief(page.type, 80))
  elseif not is_html and (charset or "utf-8"):find("^utf%-?8$") then
    return throttle.clean(body)
  elseif is_html then -- w3m needs the address for relative links, and does not print a title
    body = ('<base href="%s">\n%s'):format(page.url:gsub('["&]', { ['"'] = "%22", ["&"] = "&amp;" }), body)
    body = body:gsub("<[Tt][Ii][Tt][Ll][Ee][^<>]*>", "<p>", 1)
  end
  local argv = { "sh", "-c", W3M, "sh", "-T", is_html and "text/html" or "text/plain", charset and "-I" .. charset }
  local result, problem = task.sandbox:exec(argv, { member = task.agent, stdin = body, limit = PAGE_LIMIT })
  if not result or result.code ~= 0 then
    return nil, problem or assert(result).code == 127 and NO_W3M or "w3m could not turn the page into text"
  end
  page.cut = page.cut or result.truncated
  -- A page's own <base> without a host would make its links those of local files.
  local origin = page.url:match("^[^/]*/*[^/]*"):gsub("%%", "%%%%")
  return throttle.clean(is_html and result.stdout:gsub("(\n%[%d+%] )file://", "%1" .. origin) or result.stdout)
end

---@param task hh.Task
---@param url string
---@return string? text
---@return string|boolean? cut whether the page went on; or the problem
local function read_page(task, url)
  local page, problem = download(task, url)
  if not page then
    return nil, problem
  end
  local whole, cause = as_text(task, page)
  return whole, cause or page.cut
end

---@type hh.Tool
web.fetch = {
  name = "fetch",
  description = "Read a web page as text. Only hosts that the room's owner allows can be reached.",
  kind = "fetch",
  schema = {
    type = "object",
    properties = {
      url = { type = "string", description = "An http or https URL." },
      start = { type = "integer", description = "Where to go on in a long page." },
    },
    required = { "url" },
  },
  call = function(task, arguments)
    local url, start = arguments.url, math.tointeger(tonumber(arguments.start or 0))
    url = type(url) == "string" and #url <= URL_LIMIT and text.trim(url):gsub(" ", "%%20") or ""
    if not targets.url(url) or not start or start < 0 then
      return nil, '"url" must be a well-formed http:// or https:// URL, and "start" a whole number'
    end
    local whole, cut = fiber.timeout(FETCH_SECONDS, read_page, task, url)
    if not whole then
      return nil, cut
    end
    local shown, left = throttle.cut(whole:sub(math.min(start, #whole) + 1), TEXT_LIMIT)
    if left > 0 then
      local links = whole:match(".*\n()References:\n\n%[1%] ")
      local hint = links and links > start + #shown and ("; the numbered links are at start = %d"):format(links - 1)
      return ("%s\n\n[%s more: fetch again with start = %d%s]"):format(
        shown,
        text.size(left),
        start + #shown,
        hint or ""
      )
    end
    return (shown:find("%S") and shown or "[no text]")
      .. (cut and ("\n\n[only the first %s were read]"):format(text.size(PAGE_LIMIT)) or "")
  end,
}

---@param result any one of SearXNG's
---@return string?
local function describe(result)
  local function field(name, limit)
    return text.brief(tables.typed(result, "string", name) or "", limit)
  end
  return tables.typed(result, "string", "url")
    and text.trim(("%s\n%s\n%s"):format(field("title", 200), field("url", 1000), field("content", 500)))
end

---@type hh.Tool
web.search = {
  name = "search",
  description = "Search the web. Gives titles, URLs and excerpts.",
  kind = "fetch",
  schema = { type = "object", properties = { query = { type = "string" } }, required = { "query" } },
  call = function(task, arguments)
    local query = arguments.query
    if type(query) ~= "string" or not query:find("%S") or #query > URL_LIMIT // 4 then
      return nil, '"query" must be a few words'
    end
    query = query:gsub("[^%w]", function(byte)
      return ("%%%02X"):format(byte:byte())
    end)
    local base = task.room.config.search:gsub("/+$", ""):gsub("/search$", "")
    local page, problem, status =
      fiber.timeout(FETCH_SECONDS, download, task, base .. "/search?format=json&q=" .. query)
    local answer = page and frame.decode(page.body)
    if type(answer) ~= "table" or type(answer.results) ~= "table" then
      local wrong_format = page or status == 403 and tostring(problem):find("^the site")
      return nil,
        wrong_format and "the search engine gave no results as JSON; SearXNG needs json in search.formats" or problem
    end
    local found = tables.map(tables.head(answer.results, RESULT_LIMIT), describe)
    return found[1] and throttle.clean(table.concat(found, "\n\n")) or "Nothing was found."
  end,
}

return web
