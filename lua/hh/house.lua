-- The house is a room with all its parts. This file alone knows them all: it makes each, hands it
-- what it needs, and takes them apart again.
local Admission = require("hh.room.admission")
local Apis = require("hh.gates.apis")
local Broker = require("hh.sandbox.broker")
local Conversations = require("hh.agent.conversations")
local Desktop = require("hh.sandbox.desktop")
local Egress = require("hh.gates.egress")
local Gate = require("hh.gates")
local Jobs = require("hh.agent.jobs")
local Leases = require("hh.agent.leases")
local Loader = require("hh.room.loader")
local Lock = require("hh.util.lock")
local Persistence = require("hh.sandbox.persistence")
local Previews = require("hh.gates.previews")
local Repo = require("hh.workspace.git")
local Room = require("hh.room")
local SandboxHandle = require("hh.handle.sandbox")
local Scripts = require("hh.gates.tools.scripts")
local Shells = require("hh.sandbox.shells")
local TaskCheckpoints = require("hh.workspace.history.tasks")
local Terminals = require("hh.terminal.registry")
local Typed = require("hh.terminal.typed")
local Verbs = require("hh.api.verbs")
local Views = require("hh.terminal.views")
local conversation_routes = require("hh.agent.conversation_routes")
local fiber = require("hh.async.fiber")
local inprocess = require("hh.agent.inprocess")
local job_routes = require("hh.agent.job_routes")
local keep_allowlist = require("hh.gates.egress.changes")
local listeners = require("hh.gates.previews.listeners")
local paths = require("hh.util.paths")
local server_tool = require("hh.gates.tools.server")
local tables = require("hh.util.tables")
local terminal_routes = require("hh.terminal.routes")
local verb_routes = require("hh.api.verbs.routes")

-- Each declares the verbs of its feature.
local VERBS = {
  "hh.room.verbs",
  "hh.room.verbs.rights",
  "hh.room.verbs.guests",
  "hh.terminal.verbs",
  "hh.sandbox.verbs.desktop",
  "hh.workspace.history.verbs",
  "hh.gates.egress.verbs",
  "hh.gates.previews.verbs",
  "hh.gates.tools.verbs",
  "hh.record.verbs",
}

local DEFAULT_NAME, DEFAULT_NAMES = "sandbox", 100

---@class hh.House
---@field room hh.Room
---@field admission hh.Admission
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
---@field persistence hh.Persistence
---@field leases hh.Leases
---@field checkpoints hh.TaskCheckpoints
---@field jobs hh.Jobs
---@field handle hh.RoomHandle what plugins get
---@field loader hh.Loader
---@field doors { ssh?: hh.SshDoor, web?: hh.WebDoor, control?: { socket: string } } those that are open
---@field private lock? hh.Lock
---@field private closed? boolean
local House = {}
House.__index = House

---@param config hh.RoomConfig
---@return string[] in order of preference
local function candidate_names(config)
  if config.name then
    return { config.name }
  end
  local candidates = { DEFAULT_NAME }
  for number = 2, DEFAULT_NAMES do
    candidates[number] = ("%s-%d"):format(DEFAULT_NAME, number)
  end
  return candidates
end

---Takes the room's name. One that the user chose is never swapped.
---@param config hh.RoomConfig
---@return hh.Lock?
---@return string name or the problem
local function claim(config)
  local candidates = candidate_names(config)
  for _, name in ipairs(candidates) do
    local lock, problem, code = Lock.take(paths.lock(name))
    if lock then
      return lock, name
    elseif code ~= "EAGAIN" then
      return nil, ("cannot open the room: %s. Check XDG_RUNTIME_DIR."):format(problem)
    end
  end
  local problem = "a room named %s is open already. Use `hh attach`, or give this one another name."
  return nil, problem:format(candidates[1])
end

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
---@return hh.House
function House.assemble(config)
  local room = Room.new(config)
  local terminals, egress, scripts = Terminals.new(room), Egress.new(room), Scripts.new(room)
  local gate = Gate.new(room, scripts)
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
  local shells = Shells.new(room, broker, terminals, views)
  gate:add(server_tool(shells, terminals))
  local conversations = Conversations.new(room, broker, gate)
  local leases = Leases.new(room, conversations, gate)
  local checkpoints = TaskCheckpoints.new(room, broker, terminals)
  leases:around(checkpoints:step())
  local jobs = Jobs.new(room, leases)
  job_routes(room, jobs)
  terminal_routes(room.routes._sbx, terminals, views)
  conversation_routes(room, conversations)
  local doors = {}
  local previews = Previews.new(room, broker, egress, doors)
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
    persistence = Persistence.new(room, broker),
    leases = leases,
    checkpoints = checkpoints,
    jobs = jobs,
    doors = doors,
  }, House)
  room.verbs = Verbs.new(room)
  verb_routes(room, room.verbs)
  for _, module in ipairs(VERBS) do
    require(module)(self)
  end
  self.handle = room.verbs.handle
  self.handle.sandbox = SandboxHandle.new(self)
  self.handle.agents = require("hh.handle.agents")(room, jobs)
  self.loader = Loader.new(room, self.handle)
  return self
end

---Opens a room, with its policy and plugins, but as yet no door, agent or sandbox.
---@param config hh.RoomConfig
---@return hh.House?
---@return string? problem
function House.open(config)
  local lock, name = claim(config)
  if not lock then
    return nil, name
  end
  local self = House.assemble(tables.merge(config, { name = name }))
  self.lock = lock
  local label = self.persistence:wanted_label(config.sandbox.backend)
  if label then
    local unreadable = keep_allowlist(self.room, self.egress.list, label)
    if unreadable then
      self:close()
      return nil, unreadable
    end
  end
  if type(config.policy) == "table" then
    self.room.policy:use(config.policy --[[@as hh.Hooks]])
  end

  -- A broken plugin is reported and the rest starts. A broken policy must not become the default one.
  local _, problems, policy_failed = self.loader:load()
  local problem = self.loader:install("the room file", from_room_file)
  if problem then
    table.insert(problems, problem)
  end
  if policy_failed then
    self:close()
    return nil, table.concat(problems, "\n")
  end
  for _, broken in ipairs(problems) do
    self.room:notice("error", "This file of yours did not load: " .. broken)
  end
  return self
end

---@param kind string
---@param door table
function House:add_door(kind, door)
  self.doors[kind] = door
end

---Waits until the sandbox agrees with the room's rights.
---@return boolean? ok
---@return string? problem
function House:await_rights()
  self.leases:settle()
  self.shells:settle()
  self.typed:settle()
  return self.broker:sync_accounts()
end

---Starts the room file's agents, then its sandbox, and waits for both.
---@return boolean? ok
---@return string? problem which the room has been told
function House:furnish()
  local room, failure = self.room, nil
  for _, name in ipairs(tables.keys(room.config.agents)) do
    local _, problem = inprocess.start(room, name, room.config.agents[name])
    if problem then
      failure = ("Cannot start %s: %s"):format(name, problem)
      room:notice("error", failure)
    end
  end
  local wanted = room.config.sandbox
  if wanted.backend then
    local _, problem = self.persistence:launch({ backend = wanted.backend })
    failure = problem or failure
  end
  if failure then
    return nil, failure
  end
  return true
end

---In place of `furnish`: launches a sandbox only so that its backend prepares the image. Nothing is put in or run.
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

---Ends the tasks, keeps the sandbox's work, removes the sandbox, and sends everyone away.
---@param discard? boolean|"fetched" the owner wants no rescue copy, or none if the fetch works
function House:close(discard)
  if self.closed then
    return
  end
  self.closed = true
  fiber.shield(function()
    local _ <close> = self.lock
    local _ <close> = self.room
    self.jobs:cancel(self.jobs:of_agent(), "the room closed")
    local news, unfetched = self.repo:parting_fetch(self.broker:current())
    self.persistence.keeping:put_away(discard == true or discard == "fetched" and not unfetched, news, unfetched)
    self.loader:close()
  end)
end

function House:__close()
  self:close()
end

return House
