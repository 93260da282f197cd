-- Lua calls between a room and a script in another process, over the script's own connection. The two ends are alike:
-- a function in a value travels as a number, by which the other end calls it.
local Events = require("hh.async.events")
local Mutex = require("hh.async.mutex")
local chores = require("hh.async.chores")
local fiber = require("hh.async.fiber")
local sys = require("hh.core.sys")

local PART_BYTES = 600 * 1024 -- as base64 it fits a frame, and it holds the longest task
local ANSWER_PART_BYTES = 48 * 1024 -- an answer may have many parts, and keystrokes wait for one
local GUEST_VALUES = 1024
local LONG_LIST = 2000 -- items, after which keystrokes get a turn: a task may have 50,000 files
local FORMATS = { s = "<s4", i = "<i8", d = "<d", f = "<i8", b = "<B", n = "" }
local TAGS = { string = "s", integer = "i", float = "d", ["function"] = "f", boolean = "b" }

---@class hh.PeerOptions
---@field scope hh.Fiber
---@field send fun(frame: table)
---@field drain? fun() waits until what was sent has left
---@field serve? hh.Invoke
---@field guest? boolean the other end is not trusted: it sends one part, few values and no function

---@class hh.Peer: hh.PeerOptions
---@field serving table<integer, hh.Fiber> the other end's calls, by id
---@field private exported table<integer, function>
---@field private freed integer[] the other end's functions that nothing here refers to any more
---@field private incoming { key?: string, bytes: integer, [integer]: string } the parts of one message
---@field private count integer
---@field private answers hh.Events
---@field private mutex hh.Mutex
---@field private ended? string why
local Peer = { MESSAGE_BYTES = 192 * 1024 * 1024 } -- a file of 64 MiB fits, as do both outputs at that size
Peer.__index = Peer

---@param given hh.PeerOptions
---@return hh.Peer
function Peer.new(given)
  local self = setmetatable(given --[[@as hh.Peer]], Peer)
  self.serving, self.exported, self.freed, self.incoming = {}, {}, {}, { bytes = 0 }
  self.count, self.answers, self.mutex = 0, Events.new(), Mutex.new()
  return self
end

---JSON would not do: strings hold any bytes, and tables have any keys.
---@private
---@param value any
---@param out string[]
---@return string[] out
function Peer:pack(value, out)
  local tag = TAGS[math.type(value) or type(value)] or "n"
  if type(value) == "table" then
    table.insert(out, "{")
    for key, item in pairs(value) do
      if type(item) == "string" and math.type(key) == "integer" then
        out[#out + 1] = string.pack("<c1i8c1s4", "i", key, "s", item)
        if key % LONG_LIST == 0 then
          chores.await_turn()
        end
      else
        self:pack(item, self:pack(key, out))
      end
    end
    table.insert(out, "}")
    return out
  elseif tag == "f" then
    self.count = self.count + 1
    self.exported[self.count], value = value, self.count
  elseif tag == "b" then
    value = value and 1 or 0
  end
  table.insert(out, tag .. string.pack(FORMATS[tag], value))
  return out
end

---@private
---@param id integer
---@return function
function Peer:import(id)
  assert(not self.guest, "only the owner's scripts may pass a function")
  local reference = setmetatable({ id = id }, {
    __gc = function()
      table.insert(self.freed, id)
    end,
  })
  return function(...)
    local results = table.pack(self:call(reference.id, ...)) -- no tail call, which would let go of `reference`
    return table.unpack(results, 1, results.n)
  end
end

---@private
---@param bytes string
---@return any
function Peer:unpack(bytes)
  local at, count = 1, 0
  ---@return any
  local function read()
    local tag, value = bytes:sub(at, at), nil
    at, count = at + 1, count + 1
    assert(not self.guest or count <= GUEST_VALUES, "it holds too many values")
    if tag == "{" then
      local map = {}
      while bytes:sub(at, at) ~= "}" do
        local key = read()
        map[key] = read()
      end
      at = at + 1
      return map
    elseif tag ~= "n" then
      value, at = string.unpack(assert(FORMATS[tag], "it is malformed"), bytes, at)
    end
    if tag == "b" then
      return value == 1
    end
    return tag == "f" and self:import(value) or value
  end
  return read()
end

---Sends a message in parts, between which the connection's other frames can pass.
---@private
---@param kind "call"|"return"
---@param id integer
---@param packed string[]
function Peer:write(kind, id, packed)
  local _ <close>, bytes = self.mutex:lock(), table.concat(packed)
  local size, share = kind == "return" and ANSWER_PART_BYTES or PART_BYTES, fiber.sharing()
  for at = 1, #bytes, size do
    if at > 1 then
      share()
    end
    local frame = { _room = kind, id = id, b64 = sys.base64(bytes:sub(at, at + size - 1)) }
    frame.more = at + size <= #bytes or nil
    if self.freed[1] then
      frame.freed, self.freed = self.freed, {}
    end
    self.send(frame)
    if self.drain then
      self.drain()
    end
  end
end

---Calls the other end, and waits. Cancelling the caller cancels the call.
---@param target string|integer a verb, or one of the other end's functions
---@param ... any
---@return any ...
function Peer:call(target, ...)
  self.count = self.count + 1
  local id, answer = self.count, nil
  local _ <close> = fiber.defer(function()
    if not (answer or self.ended) then
      self.send({ _room = "cancel", id = id })
    end
  end)
  local _ <close> = self.answers:on("answer", function(answered, results)
    answer = answer or answered == id and results
  end)
  if not self.ended then
    self:write("call", id, self:pack(table.pack(target, ...), {}))
  end
  while not (answer or self.ended) do
    self.answers:wait("answer")
  end
  answer = answer or table.pack(true, nil, self.ended)
  if not answer[1] then
    error(answer[2], 0)
  end
  return table.unpack(answer, 2, answer.n)
end

---@private
---@param id integer
---@param read boolean
---@param values any the call, or why it was not read
function Peer:answer(id, read, values)
  local _ <close> = fiber.defer(function()
    self.serving[id] = nil
  end)
  local ok, packed = fiber.try(function()
    if not read then
      error("the call was not read: " .. values, 0)
    end
    local exported = self.exported[values[1]]
    local fn, first = exported or assert(self.serve, "there is no such function"), exported and 2 or 1
    return self:pack(table.pack(true, fn(table.unpack(values, first, math.min(values.n, GUEST_VALUES)))), {})
  end)
  self:write("return", id, ok and packed or self:pack({ false, tostring(packed) }, {}))
end

---Takes a `call`, `return` or `cancel` frame. It never waits.
---@param frame table
---@return string? problem
function Peer:receive(frame)
  local kind, id, part = frame._room, math.tointeger(frame.id), type(frame.b64) == "string" and sys.unbase64(frame.b64)
  if kind == "cancel" then
    return self.serving[id] and self.serving[id]:cancel()
  elseif not (id and part) or kind == "call" and self.serving[id] then
    return ('A "%s" frame needs a fresh "id", and its bytes in "b64".'):format(kind)
  elseif self.incoming.key ~= kind .. id then
    self.incoming = { key = kind .. id, bytes = 0 }
  end
  local parts, limit = self.incoming, self.guest and PART_BYTES or Peer.MESSAGE_BYTES
  parts.bytes = parts.bytes + #part
  parts[#parts + 1] = parts.bytes <= limit and part ~= "" and part or nil
  if not frame.more then
    self.incoming = { bytes = 0 }
    local read, values = pcall(self.unpack, self, table.concat(parts))
    if parts.bytes > limit or read and type(values) ~= "table" then
      read, values = false, ("it is not a list of values in at most %d bytes"):format(limit)
    end
    if kind == "call" then
      local running = self.scope:start(self.answer, self, id, read, values)
      self.serving[id] = not running.done and running or nil
    else
      self.answers:emit("answer", id, read and values or table.pack(true, nil, "the answer was not read: " .. values))
    end
  end
  for _, freed in ipairs(type(frame.freed) == "table" and frame.freed or {}) do
    self.exported[freed] = nil
  end
end

---Fails each call that waits, and each later one.
---@param reason string
function Peer:close(reason)
  self.ended = self.ended or reason
  self.answers:emit("answer", 0)
end

return Peer
