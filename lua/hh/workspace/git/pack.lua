-- Carries a pack of objects from one git to another, between the host and the sandbox.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local inside = require("hh.workspace.git.inside")
local pipeline = require("hh.async.pipeline")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- The host has these objects, so nothing waits for the disk.
local RECEIVE = 'enter "$1" && shift && git -c core.fsync=none index-pack --stdin -v "$@" >/dev/null'

local pack = { SILENCE_SECONDS = 120 }

---Follows one of the two gits.
---@param running hh.Running
---@param place "on this machine"|"in the sandbox"
---@param progress fun(line: string)
---@return hh.Stage
function pack.watch(running, place, progress)
  return pipeline.watch(running, {
    explain = function(code, said)
      return ("%s, %s"):format(place, Git.cause(code, said))
    end,
    skip = function(line)
      if line:find("^%u[%a ]+: +%d") then
        progress(text.brief(line, 100))
        return true
      end
    end,
  })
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
  return pipeline.carry(from, pack.watch(receiver, "in the sandbox", pair.progress), on_bytes)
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
  local argv = inside.command(RECEIVE, { pair.place, git.partial and "--promisor" or nil })
  return pack.deliver(pair, sender, wanted, argv)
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
