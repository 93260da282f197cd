-- Ends what an agent typed into the shared shell, when it loses drive. The shell is everybody's, so a job
-- counts as the agent's if it began between the agent's keys and the next that someone typed at a prompt.
-- If a person types ahead, that time ends at the prompt after the agent's last line, which config/bashrc marks.
local Mutex = require("hh.async.mutex")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local TICK = 0.01 -- to which the kernel rounds a process's start down
local MOST_TURNS = 1000
local MARK_BYTES = 32
local LATE_PIDS = 1000 -- that may be given out while a mark is on its way; a higher one is from before pids wrapped
local ROUNDS = 10
local DEEPEST = 256 -- the listing is untrusted, and may hold a loop

---A time in which the shell ran what one agent typed.
---@class hh.TypingTurn
---@field agent string
---@field from number
---@field to? number
---@field lines integer that the shell has yet to finish
---@field tail string of the output, which may end within a mark
---@field typed_ahead? boolean a person has typed while it ran
---@field last_pid? integer the latest, when it ended at a prompt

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

---The shell prompts once after each line.
---@param turn hh.TypingTurn
---@param output string
local function count_prompts(turn, output)
  output = turn.tail .. output
  turn.tail = output:sub(-MARK_BYTES):match("\27[^\27\a]*$") or ""
  for mark in output:gmatch("\27%]133;(%u;[^\a\27]*)\a") do
    turn.lines = turn.lines - 1
    if turn.lines == 0 and turn.typed_ahead and mark ~= "C;more" then
      turn.to, turn.last_pid = fiber.now(), math.tointeger(tonumber(mark:match("pid=([1-9]%d*)") or ""))
    end
  end
end

---@param room hh.Room
---@param terminals hh.Terminals
---@param broker hh.Broker
---@return hh.Typed
function Typed.new(room, terminals, broker)
  local self = setmetatable({ room = room, main = terminals.main, turns = {} }, Typed)
  self.ending = Mutex.new()
  terminals.events:on("typed", function(client, terminal, keys)
    if terminal == self.main then
      self:note(client.member, keys)
    end
  end)
  terminals.events:on("output", function(terminal, output)
    local last = self.turns[#self.turns]
    if last and last.lines > 0 and not last.to and terminal == self.main then
      count_prompts(last, output)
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
---@param keys string
function Typed:note(member, keys)
  local last = self.turns[#self.turns]
  local turn = last and not last.to and last or nil
  if turn and member.kind ~= "agent" and self.main.screen:modes().busy then
    turn.typed_ahead = true
    return
  elseif turn and turn.agent ~= member.name then
    turn.to, turn = fiber.now(), nil
  end
  if member.kind == "agent" then
    if not turn then
      turn = { agent = member.name, from = fiber.now(), lines = 0, tail = "" }
      tables.keep(self.turns, turn, MOST_TURNS)
    end
    turn.lines = math.max(turn.lines, 0) + select(2, keys:gsub("[\r\n]", ""))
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
      local is_later = turn.last_pid and job.pid > turn.last_pid and job.pid <= turn.last_pid + LATE_PIDS
      if is_job(job) and job.started >= turn.from - TICK and job.started < (turn.to or math.huge) and not is_later then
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
    self.turns = tables.except(self.turns, turns)
  end)
end

---Waits until those jobs are gone, unless the sandbox is paused.
function Typed:await_cleanup()
  local _ <close> = self.ending:lock()
end

return Typed
