-- Runs Lua that users wrote, so that a mistake in it becomes a message and never stops the room.
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local watchdog = require("hh.core.watchdog")

local ANSWER_SECONDS = 0.5 -- of CPU time, for code that must answer at once
local HOLD_SECONDS = 2 -- of CPU time between two waits, for a command or a handler

local usercode = {}

local deadline ---@type number? for the call that is under way

local function watch()
  if deadline and os.clock() > deadline then
    debug.sethook(watch, "", 1) -- so that a pcall in the loop cannot outlast it
    error(("it ran for more than %g s; is there an endless loop?"):format(ANSWER_SECONDS), 2)
  end
end

---A hook belongs to one coroutine, so each that the user's code makes needs its own.
---@param fn function
---@return function
local function watched(fn)
  return function(...)
    debug.sethook(watch, "", 10000)
    return fn(...)
  end
end

---Calls a function that must answer at once. Its error, endless loop or wait is a failure.
---@param fn function
---@param ... any
---@return boolean ok
---@return any ... its results, or the message
function usercode.call(fn, ...)
  local thread, outer = coroutine.create(watched(fn)), deadline
  deadline = outer or os.clock() + ANSWER_SECONDS
  local _ <close> = setmetatable({}, {
    __close = function()
      deadline = outer
    end,
  })
  local results = table.pack(coroutine.resume(thread, ...))
  if not results[1] then
    return false, tostring(results[2])
  elseif coroutine.status(thread) ~= "dead" then
    return false, "it yielded instead of answering"
  end
  return table.unpack(results, 1, results.n)
end

---Whether the code that a hook broke into is the user's. hh's own could not bear an error at just
---any point. Call it from the hook itself.
---@return boolean
function usercode.in_hook()
  return not paths.is_own_source(debug.getinfo(3, "S").source)
end

---From a watchdog's handler: raises in the user's code until the fiber waits or ends, so that no
---pcall outlasts it.
---@param problem any
function usercode.interrupt(problem)
  debug.sethook(function()
    if watchdog.held() == 0 then
      debug.sethook()
    elseif usercode.in_hook() then
      error(problem, 2)
    end
  end, "", 1)
end

---From now on, a user's command, handler or timer that never waits gets an error.
function usercode.watch()
  watchdog.start(function()
    if watchdog.held() >= HOLD_SECONDS then
      local problem = "it ran for more than %g s without waiting; is there an endless loop?"
      usercode.interrupt(problem:format(HOLD_SECONDS))
    end
  end)
end

local OS = setmetatable({
  exit = function()
    error("os.exit is for scripts; here it would abandon the room", 2)
  end,
}, { __index = os })

local COROUTINE = setmetatable({}, { __index = coroutine })
for _, name in ipairs({ "create", "wrap" }) do
  COROUTINE[name] = function(fn)
    return coroutine[name](watched(fn))
  end
end

---@param _ table
---@param name string
---@return any
local function declared_global(_, name)
  if not _G[name] then
    error(("%s is not defined; a string needs quotes, and true and false are lower-case"):format(name), 2)
  end
  return _G[name]
end

---Runs a file and checks what it returns. Lua itself copes with CRLF, a byte-order mark and `#!`.
---The file's globals stay its own, so a reload starts clean.
---@param path string
---@param expected? type
---@param strict? boolean reading an undefined name is an error, or `drive = yes` would pass for nil
---@param names? table more globals for it
---@return any
---@return string? problem with the file and line
function usercode.load(path, expected, strict, names)
  local globals = tables.merge({ os = OS, coroutine = COROUTINE }, names)
  setmetatable(globals, { __index = strict and declared_global or _G })
  local chunk, problem = loadfile(path, "t", globals)
  local ok, value = false, problem ---@type boolean, any
  if chunk then
    ok, value = usercode.call(chunk)
  end
  if not ok then
    local names_file = value:find(path:sub(-20), 1, true) -- Lua shortens a long path from its start
    return nil, names_file and value or ("%s: %s"):format(path, value)
  elseif expected and type(value) ~= expected then
    local actual = value == nil and "nothing" or "a " .. type(value)
    return nil, ("%s must return a %s, but returns %s"):format(path, expected, actual)
  end
  return value
end

---Leaves hh's own frames out of a traceback that has any of the user's.
---@param trace string
---@return string
function usercode.traceback(trace)
  local own = paths.root:sub(-8) .. "/lua/"
  local shorter = trace:gsub("\n\t[^\n]*", function(line)
    local internal = line:find(own, 1, true) or line:find("^\n\t%[C%]") or line:find("^\n\t%(?%.%.%.[t\t]")
    return internal and "" or line
  end)
  return shorter:find("\n\t") and shorter or trace
end

return usercode
