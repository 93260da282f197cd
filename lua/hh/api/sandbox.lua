-- `.sandbox` on an owner's seat in a room that another process holds. hh.doors.calls is the other end.
local Background = require("hh.sandbox.background")
local Condition = require("hh.async.condition")
local Terminal = require("hh.api.terminal")
local calls = require("hh.doors.calls")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

local PARTING_SECONDS = 2

-- A path on the host starts at the script's current folder, not at the room's.
---@type table<string, fun(arguments: table)>
local RESOLVE = {
  push = function(arguments)
    arguments[1] = paths.resolve(arguments[1])
  end,
  pull = function(arguments)
    arguments[2], arguments.n = paths.resolve(arguments[2] or "./"), 3
  end,
  save = function(arguments)
    if arguments[2] and type(arguments[2].tar) == "string" then
      arguments[2] = tables.merge(arguments[2], { tar = paths.resolve(arguments[2].tar) })
    end
  end,
  load = function(arguments)
    arguments[1] = arguments[1]:find("[/.]") and paths.resolve(arguments[1]) or arguments[1]
  end,
}

---@param room string
---@param verb string
---@param arguments table as from table.pack
---@param started? fun(value: any) gets the first answer of a call that lasts
---@return any ...
local function call(room, verb, arguments, started)
  local stream <close>, problem = control.connect(room, { call = true })
  if not stream then
    return nil, problem
  end
  local functions, next_frame = {}, frames.reader(stream, calls.FRAME_BYTES)
  frames.send(stream, { _call = "call", verb = verb, values = calls.pack(arguments, functions) })
  local _ <close> = fiber.defer(function() -- so that what a call held is free once it has been closed
    stream:shutdown()
    fiber.timeout(PARTING_SECONDS, stream.all, stream, calls.FRAME_BYTES)
  end)
  for frame, cause in next_frame do
    if not frame then
      return nil, ("the room's answer was not read: %s"):format(cause)
    end
    local values = calls.unpack(frame.values)
    if frame._call == "callback" then
      functions[values[1]](table.unpack(values, 2, values.n))
    elseif frame._call == "raise" then
      error(values[1], 0)
    elseif started and values[1] then
      started(values[1])
      started = nil
    else
      return table.unpack(values, 1, values.n)
    end
  end
  return nil, "the room is closed"
end

---Makes a call that lasts until it is closed, or the seat is.
---@param seat hh.Seat
---@param room string
---@param verb string
---@param arguments table
---@return hh.Fiber? holder
---@return any first answer, or the problem
local function hold(seat, room, verb, arguments)
  local changed, answers, first = Condition.new(), {}, nil
  local holder = seat.scope:spawn(function()
    local _ <close> = fiber.defer(function()
      answers = next(answers) and answers or { true, nil, "the room is closed" }
      changed:notify()
    end)
    answers = table.pack(fiber.try(call, room, verb, arguments, function(value)
      first = value
      changed:notify()
    end))
    if first and not answers[1] then
      error(answers[2], 0)
    end
    return table.unpack(answers, 2, answers.n)
  end)
  local _ <close> = fiber.defer(function()
    if not first then
      holder:close()
    end
  end)
  while not (first or next(answers)) do
    changed:wait()
  end
  if not (first or answers[1]) then
    error(answers[2], 0)
  elseif not first then
    return nil, answers[3]
  end
  return holder, first
end

---@param seat hh.Seat
---@param room string its name, or its socket's path
---@return hh.ScriptSandbox
return function(seat, room)
  local sandbox = {}
  for _, verb in ipairs(calls.VERBS) do
    sandbox[verb] = function(_, ...)
      local arguments = table.pack(...)
      if seat.farewell then
        return nil, seat.farewell
      elseif RESOLVE[verb] then
        RESOLVE[verb](arguments)
      end
      return call(room, verb, arguments)
    end
  end
  Terminal.add_to(sandbox, seat)
  function sandbox.spawn(_, ...)
    local holder, problem = hold(seat, room, "spawn", table.pack(...))
    if not holder then
      return nil, problem
    end
    return Background.new(holder)
  end

  function sandbox.forward(_, ...)
    local listener, port = hold(seat, room, "forward", table.pack(...))
    if not listener then
      return nil, port
    end
    ---@cast listener hh.Listener
    listener.port = port
    return listener
  end

  return sandbox
end
