-- Ends what an agent typed into the shared shell, when it loses drive. The shell is everybody's, so a job
-- counts as the agent's if it began between the agent's keys and the next that someone typed at a prompt.
local Mutex = require("hh.async.mutex")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local TICK = 0.01 -- to which the kernel rounds a process's start down
local MOST_TURNS = 1000
local ROUNDS = 10
local DEEPEST = 256 -- the listing is untrusted, and may hold a loop

---A time in which the shell ran what one agent typed.
---@class hh.TypingTurn
---@field agent string
---@field from number
---@field to? number

---@class hh.ShellProcess
---@field pid integer
---@field parent integer
---@field started number on the host's clock
---@field is_helper boolean

---@class hh.Typed
---@field package sandbox? hh.Sandbox whose shared shell this follows
---@field package main hh.Terminal
---@field private room hh.Room
---@field package turns hh.TypingTurn[] oldest first
---@field private ending hh.Mutex held while jobs are being ended
local Typed = {}
Typed.__index = Typed

---@param room hh.Room
---@param terminals hh.Terminals
---@param broker hh.Broker
---@return hh.Typed
function Typed.new(room, terminals, broker)
  local self = setmetatable({ room = room, main = terminals.main, turns = {} }, Typed)
  self.ending = Mutex.new()
  terminals.events:on("typed", function(client, terminal)
    if terminal == self.main then
      self:note(client.member)
    end
  end)
  room.events:on("revoke", function(revoke)
    if revoke.right == "drive" and not revoke.spent then
      self:stop(revoke.target)
    end
  end)
  room.events:on("panic", function()
    self:stop()
  end)
  broker.events:on("launched", function(sandbox)
    self.sandbox, self.turns = sandbox, {}
    sandbox:at_end(function()
      self.sandbox = nil
    end)
  end)
  return self
end

---@package
---@param member hh.Member who is about to type
function Typed:note(member)
  local last = self.turns[#self.turns]
  if last and not last.to then
    if last.agent == member.name or member.kind ~= "agent" and self.main.screen:modes().busy then
      return
    end
    last.to = fiber.now()
  end
  if member.kind == "agent" then
    tables.keep(self.turns, { agent = member.name, from = fiber.now() }, MOST_TURNS)
  end
end

---@param sandbox hh.Sandbox
---@return table<integer, hh.ShellProcess>? by pid: all that the shared shells have started
local function list_processes(sandbox)
  local listing = process.succeeded(sandbox:run_as(nil, { sandbox.helper, "family", sandbox:shell_tag() })) or ""
  local now, host_now, family = tonumber(listing:match("now (%d+)")), fiber.now(), {}
  if not now then
    return nil
  end
  for pid, parent, start, is_helper in listing:gmatch("%f[%d](%d+) (%d+) (%d+) ([01])\n") do
    local started = host_now - (now - tonumber(start)) / 1000
    local relative = { pid = tonumber(pid), parent = tonumber(parent), started = started, is_helper = is_helper == "1" }
    family[relative.pid] = relative
  end
  return family
end

---The processes whose job began in one of these turns. A job is a child of the shell, or an orphan.
---@param family table<integer, hh.ShellProcess>
---@param turns hh.TypingTurn[]
---@return string[] pids
local function begun_during(family, turns)
  local pids, shells = tables.keys(family), {}
  for _, pid in ipairs(pids) do -- the running shell is the oldest child of the one helper that is listed
    local one = family[pid]
    local parent, oldest = family[one.parent], shells[one.parent]
    if parent and parent.is_helper and not (oldest and oldest.started <= one.started) then
      shells[one.parent] = one
    end
  end
  local function is_job(one)
    return one and not one.is_helper and shells[one.parent] ~= one
  end
  return tables.map(pids, function(pid)
    local job = family[pid]
    for _ = 1, DEEPEST do
      if not is_job(family[job.parent]) then
        break
      end
      job = family[job.parent]
    end
    for _, turn in ipairs(turns) do
      if is_job(job) and job.started >= turn.from - TICK and job.started < (turn.to or math.huge) then
        return tostring(pid)
      end
    end
  end)
end

---Stops them before it kills them, so that none can leave a child that looks like a later job.
---@param sandbox hh.Sandbox
---@param turns hh.TypingTurn[]
---@return boolean done
local function kill_jobs(sandbox, turns)
  local stopped
  for _ = 1, ROUNDS do
    local family = list_processes(sandbox)
    local pids = family and begun_during(family, turns)
    if not (pids and pids[1]) then
      return pids ~= nil
    end
    local listed = table.concat(pids, " ")
    sandbox:run_as(nil, tables.join({ "sh", "-c", 'kill "$@"', "sh", listed == stopped and "-KILL" or "-STOP" }, pids))
    stopped = listed
  end
  return false
end

---@package
---@param agent? string all of them by default
function Typed:stop(agent)
  local sandbox = self.sandbox
  local turns = tables.filter(self.turns, function(turn)
    return turn.agent == (agent or turn.agent)
  end)
  if not (sandbox and turns[1]) or self.room.closing then
    return
  end
  local last = turns[#turns]
  if not last.to then
    self.main:type("\3") -- which also drops the lines that the shell has yet to read
  end
  sandbox.scope:start(function()
    sandbox:await_running()
    local _ <close> = self.ending:lock()
    if not kill_jobs(sandbox, turns) then
      local warning = "What %s typed into the shared shell may still be running. Press Ctrl-C there, or /sbx stop."
      return self.room:notice("error", warning:format(last.agent))
    end
    self.turns = tables.filter(self.turns, function(turn)
      return not tables.find(turns, turn)
    end)
  end)
end

---Waits until those jobs are gone, unless the sandbox is paused.
function Typed:await_cleanup()
  local _ <close> = self.ending:lock()
end

return Typed
