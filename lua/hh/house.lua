-- The house is a room with all its parts. This file alone knows them all: it makes each, hands it
-- what it needs, and takes them apart again.
local Admission = require("hh.room.admission")
local Agents = require("hh.agent")
local Apis = require("hh.gates.apis")
local Broker = require("hh.sandbox.broker")
local Desktop = require("hh.sandbox.desktop")
local Egress = require("hh.gates.egress")
local Forks = require("hh.lifecycle.forks")
local Gate = require("hh.gates")
local Lifecycle = require("hh.lifecycle")
local Loader = require("hh.room.loader")
local Plans = require("hh.tries.plans")
local Previews = require("hh.gates.previews")
local Record = require("hh.lifecycle.record")
local Repo = require("hh.workspace.git")
local Room = require("hh.room")
local Scripts = require("hh.gates.tools.scripts")
local Shells = require("hh.sandbox.shells")
local Stream = require("hh.record.stream")
local TaskCheckpoints = require("hh.workspace.history.tasks")
local Terminals = require("hh.terminal.registry")
local Tools = require("hh.gates.tools")
local Tries = require("hh.tries")
local Typed = require("hh.terminal.typed")
local Verbs = require("hh.api.verbs")
local Views = require("hh.terminal.views")
local dotfiles = require("hh.workspace.files.dotfiles")
local fiber = require("hh.async.fiber")
local identity = require("hh.lifecycle.identity")
local keep_agents = require("hh.lifecycle.agents")
local keep_allowlist = require("hh.gates.egress.changes")
local keep_journal = require("hh.record.journal")
local listeners = require("hh.gates.previews.listeners")
local ownership = require("hh.sandbox.ownership")
local server_tool = require("hh.gates.tools.server")
local snapshots = require("hh.sandbox.snapshots")
local tables = require("hh.util.tables")
local terminal_routes = require("hh.terminal.routes")
local verb_routes = require("hh.api.verbs.routes")

-- Each declares the verbs of its feature.
local VERBS = {
  "hh.room.verbs",
  "hh.room.verbs.rights",
  "hh.room.verbs.guests",
  "hh.terminal.verbs",
  "hh.sandbox.verbs",
  "hh.sandbox.verbs.desktop",
  "hh.sandbox.snapshots.verbs",
  "hh.lifecycle.verbs",
  "hh.workspace.verbs",
  "hh.workspace.history.verbs",
  "hh.agent.verbs",
  "hh.agent.list.verbs",
  "hh.tries.verbs",
  "hh.agent.comments.verbs",
  "hh.gates.egress.verbs",
  "hh.gates.previews.verbs",
  "hh.gates.tools.verbs",
  "hh.record.verbs",
}

---@class hh.House
---@field room hh.Room
---@field admission hh.Admission
---@field stream hh.EntryStream
---@field terminals hh.Terminals
---@field views hh.Views
---@field shells hh.Shells
---@field typed hh.Typed
---@field egress hh.Egress
---@field scripts hh.Scripts
---@field repo hh.Repo
---@field broker hh.Broker
---@field previews hh.Previews
---@field desktop hh.Desktop
---@field lifecycle hh.Lifecycle
---@field forks hh.Forks
---@field tries hh.Tries
---@field plans hh.Plans
---@field agents hh.Agents
---@field checkpoints hh.TaskCheckpoints
---@field handle hh.RoomHandle what plugins get
---@field loader hh.Loader
---@field doors { ssh?: hh.SshDoor, web?: hh.WebDoor, control?: { socket: string } } those that are open
---@field private claimed? hh.Claimed
---@field private opening hh.Opening
---@field private closed? boolean
local House = {}
House.__index = House

---The room file's own commands and handlers, as a plugin.
---@param plugin hh.Plugin
local function from_room_file(plugin)
  local config = plugin.room.config
  for name, command in pairs(config.commands or {}) do
    local fields = type(command) == "function" and { run = command } or command --[[@as table]]
    plugin:command(tables.merge({ summary = "A command of this room's." }, fields, { name = name }))
  end
  for event, handler in pairs(config.on or {}) do
    plugin:on(event, function(details)
      handler(details, plugin.room)
    end)
  end
end

---A room and its parts, none of which has touched anything outside yet. Each is made from earlier ones.
---@param config hh.RoomConfig
---@param record? hh.Record
---@return hh.House
function House.assemble(config, record)
  local room = Room.new(config)
  record = record or Record.new(config.name, false)
  local terminals, egress, scripts = Terminals.new(room), Egress.new(room), Scripts.new(room)
  room.tools = Tools.new(room, scripts)
  local gate = Gate.new(room.tools)
  local repo = Repo.new(room, terminals)
  local broker = Broker.new(room, {
    terminals = terminals,
    gate = gate,
    egress = egress,
    apis = Apis.new(room, egress),
    scripts = scripts,
    repo = repo,
  })
  local views = Views.new(room, terminals)
  local shells = Shells.new(room, broker, terminals, views, dotfiles(room, broker))
  room.tools:add(server_tool(shells, terminals))
  local agents = Agents.new(room, broker, gate)
  local checkpoints = TaskCheckpoints.new(room, broker, terminals)
  agents:around(checkpoints)
  terminal_routes(room.routes._sbx, terminals, views)
  local doors = {}
  local forks = Forks.new(room, broker, record)
  local tries = Tries.new(room, forks, agents)
  function checkpoints.elsewhere(id)
    return tries:history_of(id)
  end
  local previews = Previews.new(room, forks, egress, doors)
  listeners(room, broker, terminals, previews)
  local self = setmetatable({
    room = room,
    admission = Admission.new(room),
    terminals = terminals,
    views = views,
    shells = shells,
    typed = Typed.new(room, terminals, broker),
    egress = egress,
    scripts = scripts,
    repo = repo,
    broker = broker,
    previews = previews,
    desktop = Desktop.new(room, broker),
    lifecycle = Lifecycle.new(room, broker, repo, terminals, record),
    forks = forks,
    tries = tries,
    plans = Plans.new(room, forks, agents),
    agents = agents,
    checkpoints = checkpoints,
    doors = doors,
    opening = {},
  }, House)
  self.stream = Stream.new(room, self.admission)
  room.verbs = Verbs.new(room)
  verb_routes(room, room.verbs)
  for _, module in ipairs(VERBS) do
    require(module)(self)
  end
  self.handle = room.verbs.handle
  self.loader = Loader.new(room, self.handle)
  return self
end

---Opens a room, with its policy and plugins, but as yet no door, agent or sandbox.
---@param config hh.RoomConfig
---@param opening? hh.Opening
---@return hh.House?
---@return string? problem
---@return string? open the name of the project's room, if that is open already
function House.open(config, opening)
  opening = opening or {}
  local claimed, refusal, open = identity.claim(config, opening)
  if not claimed then
    return nil, refusal, open
  end
  local record, repo, label = claimed.record, config.sandbox.repo, config.sandbox.persist
  local project = repo and (record.project or repo)
  local self = House.assemble(tables.merge(config, { name = record.name, project = project }), record)
  self.claimed, self.opening = claimed, opening
  local unreadable = record.id and self.room.invites:keep_in(record:path("invites.json"))
  if not unreadable and record.sleeps then
    label = label == true and ownership.handle(record.name, snapshots.LABEL) or label
    unreadable = keep_allowlist(self.room, self.egress.list, record:path("allowlist.json"), label or nil)
  end
  if not unreadable and opening.hosted and config.history ~= false then
    unreadable = keep_journal(self.room, self.stream, record:path("journal"))
  end
  if unreadable then
    self:close()
    return nil, unreadable
  end
  self.agents:restore()
  if type(config.policy) == "table" then
    self.room.policy:use(config.policy --[[@as hh.Hooks]])
  end

  -- A broken plugin is reported and the rest starts. A broken policy must not become the default one.
  local _, problems, policy_failed = self.loader:load()
  problems[#problems + 1] = self.loader:install("the room file", from_room_file)
  if policy_failed then
    self:close()
    return nil, table.concat(problems, "\n")
  end
  for _, broken in ipairs(problems) do
    self.room:notice("error", "This file of yours did not load: " .. broken)
  end
  return self
end

---Waits until the sandbox agrees with the room's rights.
---@return boolean? ok
---@return string? problem
function House:await_rights()
  self.agents:await_cleanup()
  self.shells:await_cleanup()
  self.typed:await_cleanup()
  return self.broker:sync_accounts()
end

---Starts the room file's agents, then its sandbox, and waits for both.
---@return boolean? ok
---@return string? problem which the room has been told
function House:start()
  local room, failure = self.room, nil
  local _ <close> = self.agents:expect_sandbox()
  for _, remark in ipairs(assert(self.claimed).remarks) do
    room:tell_owner("warn", remark)
  end
  local agents = keep_agents(room, self.lifecycle.record)
  for _, name in ipairs(tables.keys(agents)) do
    local _, problem = self.agents:start(name, agents[name])
    if problem then
      failure = ("Cannot start %s: %s"):format(name, problem)
      room:notice("error", failure)
    end
  end
  room.events:emit("agents started")
  failure = self.lifecycle:open(self.opening.fresh) or failure
  if failure then
    return nil, failure
  end
  return true
end

---In place of `start`: launches a sandbox only so that its backend prepares the image. Nothing is put in or run.
---@param image string?
---@param build string? a file, in place of that
---@param tell fun(line: string) gets the launch's progress and warnings
---@return hh.Sandbox?
---@return string? problem
function House:prepare_image(image, build, tell)
  local _ <close> = self.room.events:on("notice", function(notice)
    if notice.level ~= "error" then
      tell(notice.text)
    end
  end)
  local kind = assert(self.room.config.sandbox.backend)
  return self.broker:start({ backend = kind, image = image, build = build, resume = true, bare = true })
end

---Ends the tasks, puts the sandbox away, and sends everyone away.
---@param discard? boolean|"fetched" the owner wants the sandbox deleted, or deleted if the fetch works
function House:close(discard)
  if self.closed then
    return
  end
  self.closed = true
  fiber.shield(function()
    local _ <close> = self.claimed
    local _ <close> = self.room
    self.agents:cancel(self.agents:tasks(), "the room closed")
    self.tries:close()
    local outcome, is_bad = self.lifecycle:close(discard)
    if outcome and (is_bad or self.opening.hosted) then
      io.stderr:write("hh: ", outcome, "\n") -- for a supervisor's journal, or a script's user
    end
    self.loader:close()
  end)
end

function House:__close()
  self:close()
end

return House
