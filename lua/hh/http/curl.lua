-- One streamed HTTP or HTTPS request, through the curl program. The address and the headers reach it
-- by a pipe, so a secret in either is never in an argv.
local Condition = require("hh.async.condition")
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local heads = require("hh.http.heads")
local log = require("hh.util.log")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local CONNECT_SECONDS, HEAD_BYTES = 5, 64 * 1024

local debug = log.new("http")

local curl = {}

---@class hh.Response
---@field status integer
---@field type string its content type
---@field headers? table<string, string> by lower-case name; repeated ones are joined with ", "
---@field body hh.Stream ends with a problem if it was cut; close it when done

---@param running hh.Process
---@return string? problem
local function failure(running)
  local said = running.stderr:all(HEAD_BYTES) or ""
  return running:wait() ~= 0 and (text.brief(said:match("^[^\n]*"):gsub("^curl: %(%d+%) ", ""), 300)) or nil
end

---Reads a head that curl prints. hh.http would refuse a later version's, and many a real site's.
---@param output hh.Stream
---@return integer? status
---@return table<string, string> headers
---@return string reason the words after the status
function curl.read_head(output)
  local status, headers, reason, budget = nil, {}, "", HEAD_BYTES
  repeat
    local line = output:line(budget)
    if not line then
      return nil, headers, reason
    end
    budget = budget - #line - 1
    local name, value = line:match("^([^%s:]+):(.*)$")
    if name then
      name, value = name:lower(), text.trim(value)
      headers[name] = headers[name] and headers[name] .. ", " .. value or value
    elseif line:find("^HTTP/") then
      status, headers = math.tointeger(line:match("^HTTP/[%d.]+ (%d%d%d)")), {}
      reason = line:match("^%S+ %d+ (.*)") or ""
    end
  until line == "" and status and status >= 200
  return status, headers, reason
end

---A proxy's loopback is not ours.
---@param url string
---@return boolean
local function is_loopback(url)
  local host = url:match("^https?://([^/?#]*)"):gsub("^.*@", ""):gsub(":%d+$", ""):lower()
  return host == "localhost" or host == "[::1]" or host:find("^127%.[%d.]+$") ~= nil
end

---An address without its user, path and query, any of which may be a secret.
---@param url string
---@return string
function curl.origin(url)
  return text.brief(url:match("^[^/?#]*/*[^/?#]*"):gsub("//.*@", "//"), 200)
end

---The request as a config file of curl's.
---@param url string
---@param headers table<string, string>
---@param body? string|hh.HttpBody
---@param method string
---@return string?
---@return string? problem
local function config(url, headers, body, method)
  if not url:find("^https?://[^/]") or url:find("[%s%c]") then
    return nil, "the address must start with http:// or https://, and hold no space or control character"
  elseif not method:find("^%u[%u-]*$") then
    return nil, "the method must be a word in capitals, such as PUT"
  end
  local lines = { method == "HEAD" and "head\n" or "" }
  local function set(option, value)
    table.insert(lines, ('%s = "%s"\n'):format(option, value:gsub('[\\"]', "\\%0")))
  end
  set("url", url)
  set("request", method)
  if is_loopback(url) then
    set("noproxy", "*")
  end
  if type(body) == "function" then
    set("upload-file", "-")
  elseif body then
    set("data-binary", "@-")
  end
  set("header", "Expect:") -- turns curl's own off
  if headers["content-length"] then
    set("header", "Transfer-Encoding:")
  end
  for name, value in pairs(headers) do
    local fault = heads.fault(name, value)
    if fault then
      return nil, fault
    end
    set("header", tostring(value):find("%S") and ("%s: %s"):format(name, value) or name .. ";")
  end
  local whole = table.concat(lines)
  if #whole > HEAD_BYTES then
    return nil, ("the address and the headers are larger than %s"):format(text.size(HEAD_BYTES))
  end
  return whole
end

---A curl that waits to be told its request.
---@class hh.IdleCurl
---@field running hh.Process
---@field settings hh.Stream takes the config file
---@field used hh.Condition its request is over

---@return hh.IdleCurl?
---@return string? problem
local function start()
  local pipe = assert(uv.pipe({}, {}))
  local running, problem = process.spawn(
    tables.join(
      { "curl", "--disable", "--silent", "--show-error", "--no-buffer", "--include", "--globoff" },
      { "--suppress-connect-headers", "--proto", "=http,https", "--connect-timeout", tostring(CONNECT_SECONDS) },
      { "--config", "/dev/fd/3" }
    ),
    { fds = { pipe.read } }
  )
  uv.fs_close(pipe.read)
  if not running then
    uv.fs_close(pipe.write)
    return nil, problem
  end
  return { running = running, settings = Stream.open(pipe.write, "sink"), used = Condition.new() }
end

local spares = {} ---@type table<hh.IdleCurl, true>

---Keeps one curl started ahead of the next request, until the fiber ends. Its start is most of a local call's time.
function curl.keep_spare()
  for spare in start do
    local _ <close> = fiber.defer(function()
      if spares[spare] then
        spares[spare] = nil
        spare.settings:close()
        spare.running:close()
      end
    end)
    spares[spare] = true
    spare.used:wait()
  end
end

---@return hh.IdleCurl?
---@return string? problem
local function take()
  local spare = next(spares)
  if not spare or spare.running.code then
    return start()
  end
  spares[spare] = nil
  return spare
end

---@param body hh.HttpBody
---@param running hh.Process
local function upload(body, running)
  repeat
    local piece, problem = body()
    if problem then
      return running:kill("sigkill") -- or the server would take a part for the whole
    end
  until not (piece and running.stdin:write(piece))
  running.stdin:shutdown()
end

---@param url string starts with http:// or https://
---@param headers table<string, string>
---@param body? string|hh.HttpBody pieces are sent by a child of the running fiber, in chunks without a `content-length`
---@param method? string POST with a body, and otherwise GET
---@return hh.Response?
---@return string? problem
function curl.request(url, headers, body, method)
  method = method or (body and "POST" or "GET")
  local settings, fault = config(url, headers, body, method)
  if not settings then
    return nil, fault
  end
  local idle, problem = take()
  if not idle then
    return nil, problem
  end
  local running, to_curl <close> = idle.running, idle.settings
  to_curl:send(settings)
  to_curl:shutdown()
  local status, answered
  local function close()
    running:close()
    idle.used:notify()
  end
  local _ <close> = fiber.defer(function()
    if not status then
      close()
    end
  end)
  if type(body) == "function" then
    fiber.spawn(upload, body, running)
  else
    running.stdin:pour(body or "")
    running.stdin:shutdown()
  end
  status, answered = curl.read_head(running.stdout)
  debug("%s %s: %s", method, curl.origin(url), status or "no answer")
  if not status and running.stdout:some(1) then
    return nil, ("the answer's head is larger than %s"):format(text.size(HEAD_BYTES))
  elseif not status then
    return nil, failure(running) or "the server's answer is not HTTP"
  end
  return {
    status = status,
    headers = answered,
    type = (answered["content-type"] or ""):lower():match("^[%g ]+$") or "text/plain",
    body = Stream.from(function()
      local chunk = running.stdout:read()
      return chunk, not chunk and failure(running) or nil
    end, close),
  }
end

return curl
