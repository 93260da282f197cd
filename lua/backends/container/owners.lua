-- Whose a container is. An engine may serve several users and several machines, so a container's labels
-- name both, beside its room's lock.
local fiber = require("hh.async.fiber")
local ownership = require("hh.backend").ownership
local tables = require("hh.util.tables")
local uv = require("luv")

local USER = tostring(uv.getuid())

local owners = {}

---@param spec hh.SandboxSpec
---@return string[] flags that mark a new container as this room's
function owners.flags(spec)
  return tables.join(
    { "--label", "hh.room=" .. spec.room, "--label", "hh.lock=" .. spec.lock },
    { "--label", "hh.user=" .. USER, "--label", "hh.machine=" .. ownership.machine() },
    spec.fork and { "--label", "hh.fork=yes" } or {}
  )
end

---@param found table what `inspect` says of a container
---@return string? lock its room's, if hh made it for this user
---@return string? machine which the first release did not record
function owners.marks(found)
  local labels = found.Config.Labels
  if labels["hh.user"] == USER and labels["hh.room"] then
    return (labels["hh.lock"] or ""):match("^/.*"), (labels["hh.machine"] or ""):match(".+")
  end
end

---Podman prints a newline in a process's arguments as it is, so any driver can forge a row. But nobody inside
---can make a process whose parent is outside, and a listing of numbers alone shows those.
---@param engine hh.Engine
---@param id string
---@param rows { pid: string }[]
---@return { pid: string }[] those that `exec` may have started
local function without_forged(engine, id, rows)
  if not (rows[1] and tables.find(engine.top, "args")) then -- Docker's come from ps, which prints no newline
    return rows
  end
  local parents = {}
  for pid, parent in (engine:run({ "top", id, "pid", "ppid" }) or ""):gmatch("(%d+)%s+(%d+)") do
    parents[pid] = parent
  end
  return tables.filter(rows, function(row)
    return row.pid ~= "1" and parents[row.pid] == "0"
  end)
end

---@param engine hh.Engine
---@param id string
---@return boolean
local function runs_link(engine, id)
  local all = engine:processes(id) or {}
  local function helpers(verb, user)
    return tables.filter(all, function(one)
      return one.command:match("^/opt/hh/helper (%l+)") == verb and one.user == (user or one.user)
    end)
  end
  local first = helpers("init")[1] -- a member's process of that name has another user than the container's first
  return first ~= nil and without_forged(engine, id, helpers("link", first.user))[1] ~= nil
end

---Whether some hh has a link to it. This holds where labels fail: for a container that names no machine, and between
---cloned machines.
---@param engine hh.Engine
---@param found table what `inspect` says of it
---@return boolean
function owners.linked(engine, found)
  if found.State.Status ~= "running" then -- in a paused one, the link of a dead hh cannot end
    return false
  end
  return ownership.stays_linked(function()
    return runs_link(engine, found.Id)
  end)
end

---@param engine hh.Engine
---@return hh.Listed[]? containers those that hh made for this user
---@return string? problem
function owners.list(engine)
  local all, problem = engine:labelled("container", "hh.room")
  if not all then
    return nil, problem
  end
  return fiber.map(tables.filter(all, owners.marks), function(found)
    local lock, machine = owners.marks(found)
    local state = ownership.state(lock --[[@as string]], machine)
    if state == "left behind" and owners.linked(engine, found) then
      state = "elsewhere"
    end
    return {
      name = (found.Name:gsub("^/", "")),
      id = found.Id,
      pod = found.Config.Labels["hh.pod"],
      room = found.Config.Labels["hh.room"],
      lock = lock,
      machine = machine,
      state = state,
      is_fork = found.Config.Labels["hh.fork"] ~= nil,
      running = found.State.Status == "running",
    }
  end, 8)
end

return owners
