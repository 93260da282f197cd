-- Carries a pack of objects from one git to another, between the host and the sandbox.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local inside = require("hh.workspace.git.inside")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local SAID_BYTES = 8192

-- The host has these objects, so nothing waits for the disk.
local RECEIVE = 'enter "$1" && shift && git -c core.fsync=none index-pack --stdin -v "$@" >/dev/null'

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

---Starts a command in the sandbox, and gives it what a process on the host prints.
---@param pair hh.Pair
---@param sender hh.Process
---@param lines string[] the sender's input
---@param argv string[]
---@param on_bytes? fun(total: integer)
---@return string? problem
function pack.deliver(pair, sender, lines, argv, on_bytes)
  local receiver <close>, problem = pair.sandbox:spawn(argv, { plain = true, cwd = "/" })
  if not receiver then
    return problem
  end
  sender.stdin:send(Git.lines(lines))
  sender.stdin:shutdown()
  local from = pack.watch(sender, "on this machine", pair.progress)
  return pack.carry(from, pack.watch(receiver, "in the sandbox", pair.progress), on_bytes)
end

---Sends objects to a clone.
---@param pair hh.Pair
---@param git hh.Git one that has them
---@param wanted string[] ids; one after a ^ is left out, with all that it leads to
---@return string? problem
function pack.send(pair, git, wanted)
  local command = { "pack-objects", "--revs", "--stdout", "--delta-base-offset", "--all-progress" }
  local sender <close>, problem = git:spawn(tables.join(command, { git.partial and "--missing=allow-any" or nil }))
  if not sender then
    return problem
  end
  return pack.deliver(
    pair,
    sender,
    wanted,
    inside.command(RECEIVE, { pair.place, git.partial and "--promisor" or nil })
  )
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
