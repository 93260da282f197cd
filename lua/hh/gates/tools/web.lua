-- The fetch and search tools. Both run curl in the sandbox, as the agent, so the allowlist holds.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local readable = require("hh.gates.tools.readable")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local URL_LIMIT = 8 * 1024
local PAGE_LIMIT = 2 * 1024 * 1024
local LINE_LIMIT = 64 * 1024
local TEXT_LIMIT = 16000 -- for one call; a small model's context holds little more
local RESULT_LIMIT = 8
local FETCH_SECONDS = 90 -- the owner may be asked first

local web = {}

---@class hh.Page
---@field url string after redirects
---@field status integer
---@field reason string
---@field type string
---@field body string
---@field cut boolean

---Reads the heads that curl prints, up to that of the page. Real sites are too sloppy for hh.http.
---@param output hh.Stream
---@param url string
---@return hh.Page?
local function read_heads(output, url)
  while true do
    local status, reason = (output:line(LINE_LIMIT) or ""):match("^HTTP/%S+ (%d%d%d) ?(.*)")
    if not status then
      return nil
    end
    local page, location = { url = url, status = tonumber(status), reason = reason, type = "" }, nil
    repeat
      local line = output:line(LINE_LIMIT) or ""
      local name, value = line:match("^([%w-]+):%s*(.*)")
      name = name and name:lower()
      page.type = name == "content-type" and value:lower() or page.type
      location = name == "location" and value or location
    until line == ""
    if page.status // 100 == 3 and location then
      url = readable.resolve(location, url):sub(1, URL_LIMIT)
    elseif page.status >= 200 and reason:lower() ~= "connection established" then
      return page
    end
  end
end

---@param lease hh.Lease
---@param url string
---@return hh.Page?
---@return string? problem
---@return integer? status
local function download(lease, url)
  -- stylua: ignore
  local argv = {
    "curl", "--disable", "--silent", "--show-error", "--globoff", "--compressed", "--dump-header", "-",
    "--location", "--max-redirs", "10", "--proto", "=http,https", "--proto-redir", "=http,https",
    "--user-agent", "hh", "--url", url,
  }
  -- Even 127.0.0.1 goes through the proxy, so that the list decides about every address.
  local env = lease.sandbox.ports.proxy and { no_proxy = "", NO_PROXY = "" } or nil
  local curl <close>, problem = lease.sandbox:spawn(argv, { member = lease.agent, env = env })
  if not curl then
    return nil, problem
  end
  local page, parts, size = read_heads(curl.stdout, url), {}, 0
  for piece in curl.stdout.read, curl.stdout do
    parts[#parts + 1], size = piece, size + #piece
    if size > PAGE_LIMIT then
      break
    end
  end
  local failed = size <= PAGE_LIMIT and curl:wait() ~= 0
  if page and page.status >= 400 then
    local said = page.reason:match("^hh: (.*)")
    return nil, said or ("the site answered %d %s"):format(page.status, text.brief(page.reason, 100)), page.status
  elseif failed or not page then
    return nil, size <= PAGE_LIMIT and text.last_line(curl.stderr:all(LINE_LIMIT) or "") or "the answer is not HTTP"
  end
  page.body, page.cut = table.concat(parts):sub(1, PAGE_LIMIT), size > PAGE_LIMIT
  return page
end

---@param page hh.Page
---@return string? text
---@return string? problem
local function as_text(page)
  local body = text.without_bom(page.body)
  if body:sub(1, 1024):find("\0", 1, true) or page.type:find("^application/pdf") then
    return nil, ("%s is not text (%s)"):format(page.url, text.brief(page.type, 80))
  end
  local _, broken_at = utf8.len(body)
  if broken_at and broken_at < #body - 3 and not page.type:find("utf%-?8") then -- an older page: take it for Latin-1
    body = body:gsub("[\128-\255]", function(byte)
      return utf8.char(byte:byte())
    end)
  end
  local is_html = page.type:find("html") or page.type == "" and body:find("^%s*<")
  return throttle.clean(is_html and readable.text(body, page.url) or body)
end

---@type hh.Tool
web.fetch = {
  name = "fetch",
  description = "Read a web page as text. Only hosts that the room's owner allows can be reached.",
  properties = {
    url = { type = "string", description = "An http or https URL." },
    start = { type = "integer", description = "Where to go on in a long page." },
  },
  required = { "url" },
  call = function(lease, arguments)
    local url, start = arguments.url, math.tointeger(tonumber(arguments.start or 0))
    url = type(url) == "string" and #url <= URL_LIMIT and text.trim(url):gsub(" ", "%%20") or ""
    if not targets.url(url) or not start or start < 0 then
      return nil, '"url" must be a well-formed http:// or https:// URL, and "start" a whole number'
    end
    local page, problem = fiber.timeout(FETCH_SECONDS, download, lease, url)
    local whole
    if page then
      whole, problem = as_text(page)
    end
    if not (page and whole) then
      return nil, problem
    end
    local shown, left = throttle.cut(whole:sub(math.min(start, #whole) + 1), TEXT_LIMIT)
    if left > 0 then
      return ("%s\n\n[%s more: fetch again with start = %d]"):format(shown, text.size(left), start + #shown)
    end
    return (shown == "" and "[no text]" or shown)
      .. (page.cut and ("\n\n[only the first %s were read]"):format(text.size(PAGE_LIMIT)) or "")
  end,
}

---@param result any one of SearXNG's
---@return string?
local function describe(result)
  if type(result) == "table" and type(result.url) == "string" then
    local title, content = result.title, result.content
    title, content = type(title) == "string" and title or "", type(content) == "string" and content or ""
    return text.trim(
      ("%s\n%s\n%s"):format(text.brief(title, 200), text.brief(result.url, 1000), text.brief(content, 500))
    )
  end
end

---@type hh.Tool
web.search = {
  name = "search",
  description = "Search the web. Gives titles, URLs and excerpts.",
  properties = { query = { type = "string" } },
  required = { "query" },
  call = function(lease, arguments)
    local query = arguments.query
    if type(query) ~= "string" or not query:find("%S") or #query > URL_LIMIT // 4 then
      return nil, '"query" must be a few words'
    end
    query = query:gsub("[^%w]", function(byte)
      return ("%%%02X"):format(byte:byte())
    end)
    local base = lease.room.config.search:gsub("/+$", ""):gsub("/search$", "")
    local page, problem, status =
      fiber.timeout(FETCH_SECONDS, download, lease, base .. "/search?format=json&q=" .. query)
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
