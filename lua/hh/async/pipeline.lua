-- Carries one process's output to another's input, and says which of them failed. Each may be on the host or
-- in a sandbox.
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local text = require("hh.util.text")

local SAID_BYTES = 8192
local LAST_WORDS_SECONDS = 2 -- a child of a killed process may hold its stderr open

local pipeline = {}

---@class hh.StageOptions
---@field explain? fun(code: integer, said: string): string? the cause of a failure; nothing if that exit is none
---@field skip? fun(line: string): boolean? takes the lines of its stderr that are no complaints

---A process whose stderr is being read.
---@class hh.Stage: hh.StageOptions
---@field running hh.Running
---@field said string the start of its stderr
---@field package reader hh.Fiber
local Stage = {}
Stage.__index = Stage

---The usual `explain`. The first complaint is the cause, and the rest follow from it.
---@param code integer
---@param said string
---@return string
function pipeline.first_complaint(code, said)
  return text.brief(said:match("[^\n]+") or ("exit code " .. code), 300)
end

---@param running hh.Running
---@param options? hh.StageOptions
---@return hh.Stage
function pipeline.watch(running, options)
  options = options or {}
  local self = setmetatable({ running = running, explain = options.explain, said = "" }, Stage)
  local feed = process.lines(function(line)
    if not (options.skip and options.skip(line)) and #self.said < SAID_BYTES then
      self.said = self.said .. line .. "\n"
    end
  end)
  self.reader = fiber.spawn(function()
    for chunk in running.stderr.read, running.stderr do
      feed(chunk)
    end
    feed("\n")
  end)
  return self
end

---Waits for its end.
---@return string? problem
function Stage:failure()
  local code, problem = self.running:wait()
  fiber.timeout(LAST_WORDS_SECONDS, self.reader.ended, self.reader)
  if code and code ~= 0 then
    return (self.explain or pipeline.first_complaint)(code, self.said)
  end
  return problem
end

---The receiver's input ends only if the sender has succeeded, so it never takes a part for the whole.
---@param sender hh.Stage
---@param receiver hh.Stage
---@param on_bytes? fun(total: integer)
---@return string? problem
function pipeline.carry(sender, receiver, on_bytes)
  local from, to, total = sender.running.stdout, receiver.running.stdin, 0
  return fiber.race(function()
    for chunk in from.read, from do
      if not to:write(chunk) then
        return receiver:failure() or "the other end stopped reading"
      end
      total = total + #chunk
      if on_bytes then
        on_bytes(total)
      end
    end
    local problem = sender:failure()
    if problem then
      return problem
    end
    to:shutdown()
    return receiver:failure()
  end, function()
    return receiver:failure() or fiber.forever()
  end, function()
    return sender:failure() or fiber.forever()
  end)
end

---Gives a process a file of the host as its input, and waits for its end.
---@param path string
---@param receiver hh.Running
---@return string? problem
function pipeline.send_file(path, receiver)
  local reader <close> = assert(process.spawn({ "cat", "--", path }))
  return pipeline.carry(pipeline.watch(reader), pipeline.watch(receiver))
end

return pipeline
