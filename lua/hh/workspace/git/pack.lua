-- Carries a pack of objects from one git to another, between the host and the sandbox.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local text = require("hh.util.text")

local SAID_BYTES = 8192

local pack = { SILENCE_SECONDS = 120 }

---One of the two gits.
---@class hh.PackEnd
---@field running hh.Running
---@field said string its stderr, without the lines of progress
---@field private place string
---@field package reader hh.Fiber
local End = {}
End.__index = End

---@param running hh.Running
---@param place "on this machine"|"in the sandbox"
---@param progress fun(line: string)
---@return hh.PackEnd
function pack.watch(running, place, progress)
  local self = setmetatable({ running = running, place = place, said = "" }, End)
  local feed = process.lines(function(line)
    if line:find("^%u[%a ]+: +%d") then
      progress(text.brief(line, 100))
    elseif #self.said < SAID_BYTES then
      self.said = self.said .. line .. "\n"
    end
  end)
  self.reader = fiber.spawn(function()
    for chunk in running.stderr.read, running.stderr do
      feed(chunk)
    end
  end)
  return self
end

---Waits for its end.
---@return string? problem
function End:failure()
  local code, problem = self.running:wait()
  fiber.timeout(1, self.reader.ended, self.reader) -- a child of a killed git may hold the pipe
  if code ~= 0 then
    return ("%s, %s"):format(self.place, code and Git.cause(code, self.said) or problem)
  end
end

---@param sender hh.PackEnd
---@param receiver hh.PackEnd
---@param on_bytes? fun(total: integer)
---@return string? problem
function pack.carry(sender, receiver, on_bytes)
  local from, to, total = sender.running.stdout, receiver.running.stdin, 0
  return fiber.race(function()
    for chunk in from.read, from do
      if not to:write(chunk) then
        fiber.forever() -- the receiver has the reason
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

---Runs `work`, and gives up on it if it has not called its argument for too long.
---@generic T
---@param work fun(alive: fun()): T?, string?
---@return T?
---@return string? problem
function pack.while_alive(work)
  local last = fiber.now()
  return fiber.race(function()
    return work(function()
      last = fiber.now()
    end)
  end, function()
    while fiber.now() < last + pack.SILENCE_SECONDS do
      fiber.sleep(last + pack.SILENCE_SECONDS - fiber.now())
    end
    return nil, ("the sandbox sent nothing for %g s"):format(pack.SILENCE_SECONDS)
  end)
end

return pack
