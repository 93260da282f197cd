-- The debug log that --verbose turns on: one line for each event, with its time and its module.
local masking = require("hh.util.masking")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")
local uv = require("luv")

local LINE_LIMIT = 8192
local SHORTEST_SECRET = 4 -- hiding anything shorter would shred every line
local KEPT_SECRETS = 512 -- of the first, which are a room's keys and passwords, and as many of the latest
local SECRET_NAMES = { "key", "token", "secret", "passw", "credential", "auth" }
local HIDDEN = "[hidden]"

local log = {
  verbose = false,
  ---Takes each finished line.
  ---@type fun(line: string)
  sink = function(line)
    io.stderr:write(line .. "\n")
  end,
}

local secrets = {} ---@type string[]

---From now on `secret` never appears in the log.
---@param secret? string
function log.hide(secret)
  if log.verbose and secret and #secret >= SHORTEST_SECRET and not tables.find(secrets, secret) then
    table.insert(secrets, secret)
    if #secrets > 2 * KEPT_SECRETS then
      table.remove(secrets, KEPT_SECRETS + 1)
    end
  end
end

---Turns the log on, and hides what the environment holds under names such as API_KEY.
function log.start()
  log.verbose = true
  for name, value in pairs(uv.os_environ()) do
    if text.fits(name:lower(), SECRET_NAMES) then
      log.hide(value)
    end
  end
end

---@param line string
---@return string
local function without_secrets(line)
  return (masking.whole(line, secrets, HIDDEN):gsub("://[^/@%s]+@", "://" .. HIDDEN .. "@"))
end

---@param bytes string
---@return string
local function escaped(bytes)
  return bytes == "\n" and "\\n" or ("\\x%02x"):rep(#bytes):format(bytes:byte(1, -1))
end

---@param line string
---@return string
local function printable(line)
  if #line > LINE_LIMIT then
    line = throttle.cut(line, LINE_LIMIT) .. "…"
  end
  local unsafe = utf8.len(line) and "[\0-\31\127]" or "[\0-\31\127-\255]"
  return (line:gsub(unsafe, escaped):gsub("\xc2[\x80-\x9f]", escaped))
end

---@param module string
---@return fun(format: string, ...: any) debug takes what string.format does, or one plain string
function log.new(module)
  return function(format, ...)
    if log.verbose then
      local message = select("#", ...) > 0 and format:format(...) or tostring(format)
      local seconds, microseconds = uv.gettimeofday()
      local line = printable(without_secrets(("%s: %s"):format(module, message)))
      log.sink(("%s.%03d %s"):format(os.date("%H:%M:%S", seconds), microseconds // 1000, line))
    end
  end
end

---A command as a shell would take it, without its secrets or the values of words such as API_KEY=….
---@param argv string[]
---@return string
function log.command(argv)
  if not log.verbose then
    return ""
  end
  local words = tables.map(argv, function(word)
    word = without_secrets(tostring(word))
    local name = word:match("^%-%-env=[%w_]+=") or word:match("^[%w_-]+=")
    if name and name ~= word and text.fits(name:lower(), SECRET_NAMES) then
      word = name .. HIDDEN
    end
    return word:find("^[%w_@%%+=:,./-]+$") and word or "'" .. word:gsub("'", "'\\''") .. "'"
  end)
  return table.concat(words, " ")
end

return log
