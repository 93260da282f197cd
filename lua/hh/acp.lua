-- A client of the Agent Client Protocol (ACP), version 1. `acp.harness` makes a harness of any agent that
-- speaks it: the agent's process is kept, and each task is a prompt in the same session.
local Condition = require("hh.async.condition")
local Rpc = require("hh.agent.acp.rpc")
local Turn = require("hh.agent.acp.turn")
local calls = require("hh.agent.acp.calls")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local outcomes = require("hh.agent.outcomes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local PROTOCOL = 1
local CANCEL_SECONDS = 1
local EXIT_SECONDS, LISTING_SECONDS = 2, 10
local LIMITS = { max_tokens = "its reply reached the output limit, max_tokens", refusal = "the model refused" }
-- The agent's own commands that are offered. Others change its settings, its login or its model.
local HARMLESS = { compact = true, init = true }
local CHANGED = "The project's instructions are now as follows, in place of any earlier ones.\n\n%s\n\n---"

---What differs between agents. Only `title` and `start` are needed.
---@class hh.AcpAgent
---@field title string
---@field needs? hh.Program[]
---@field start fun(place: hh.Place, instructions: string): string[]?, table<string, string>|string its command and its variables, or nil and why not
---@field held? boolean it cannot be trusted to ask, so each call is held back at the model gate until it has a yes
---@field takes_instructions? boolean `start` or `meta` hands it the project's. Otherwise they go into a prompt.
---@field reads? string the file of instructions that it reads by itself
---@field capabilities? table the client's
---@field meta? fun(place: hh.Place, instructions: string): table the `_meta` of a session
---@field own_processes? string[] as a harness has them
---@field session_files? string[] the same
---@field mode? string the one that each session is put in
---@field stops_at_refusal? boolean a no ends its prompt, so the reason goes into the next
---@field cwd? fun(place: hh.Place): string where the session works; the workspace by default
---@field has_tools? boolean its own config names hh's tools, so the session need not
---@field settings? fun(): string when this changes, the next task gets a new process
---@field remark? fun(): string? said in the first task of each conversation
---@field slow_at_first? boolean a process's first prompt takes long to set up, so it is sent one in advance
---@field describe? fun(call: hh.AcpCall, fields: table) fills in what ACP's own fields leave out
---@field never_asks? fun(call: hh.AcpCall): boolean it is known to do nothing, and to ask nothing
---@field live? fun(update: table): string? a running command's new output
---@field prints_errors? boolean it gives the error of a call that never ran as such output
---@field numbers_messages? boolean each of its messages has one `messageId` throughout, so a new one is a new paragraph
---@field outcome? fun(update: table): { output?: string, code?: integer, label?: string }?
---@field plan? fun(call: hh.AcpCall): table? the entries of a plan that it keeps with a tool
---@field own_words? fun(words: string): "limit"|"failure"|nil for prose that is the agent's, not the model's
---@field resume? fun(client: hh.AcpClient, id: string, load: fun(): boolean): boolean does more around resuming a session
---@field steer? fun(client: hh.AcpClient, prompt: table): hh.AcpPending? adds to the running prompt

---@class hh.AcpClient
---@field rpc hh.AcpRpc
---@field session string
---@field is_resumed? boolean that is the session of an earlier process
---@field info? table the `_meta` of the latest session_info_update
---@field package agent hh.AcpAgent
---@field package process hh.Running
---@field package stderr hh.Fiber gives the last bytes of its stderr
---@field package settings? string
---@field package remark? string
---@field package can_steer? boolean it has the extension that several adapters share
---@field package can_see? boolean it takes images
---@field package offered { name: string, description: string }[] its own commands
---@field package listed hh.Condition
---@field package project hh.Project as of the last task
---@field package instructions string those of the project's that the model has
---@field package owed string[] what the model has yet to be told
---@field package turn? hh.AcpTurn
local Client = {}
Client.__index = Client

---@param words string
---@return table
local function prompt_of(words)
  return { { type = "text", text = words } }
end

---@package
---@param params table
function Client:on_update(params)
  local update = at(params, "table", "update") or {}
  if update.sessionUpdate == "available_commands_update" then -- it may come before the session's id
    self.offered = tables.map(at(update, "table", "availableCommands") or {}, function(command)
      local name, description = at(command, "string", "name"), at(command, "string", "description")
      return HARMLESS[name] and { name = name, description = text.brief(description or "", 200) } or nil
    end)
    self.listed:notify()
  elseif params.sessionId ~= self.session then
    return
  elseif update.sessionUpdate == "session_info_update" then
    self.info = at(update, "table", "_meta") or self.info
  elseif self.turn then
    self.turn:update(update)
  end
end

---Nothing is ever allowed for good: the agent would remember that, and stop asking.
---@package
---@param params table
---@return table
function Client:on_permission(params)
  local turn = params.sessionId == self.session and self.turn or nil
  local yes = turn and turn:permit(at(params, "table", "toolCall") or {})
  for _, option in ipairs(yes ~= nil and at(params, "table", "options") or {}) do
    local id = at(option, "string", "optionId")
    if id and option.kind == (yes and "allow_once" or "reject_once") then
      return { outcome = { outcome = "selected", optionId = id } }
    end
  end
  return { outcome = { outcome = "cancelled" } }
end

---Sends a prompt in a session of its own. No task has begun, so the gate keeps it from the model.
---@package
---@param session table for `session/new`
function Client:warm_up(session)
  local id = at(self.rpc:call("session/new", session), "string", "sessionId")
  if id then
    self.rpc:call("session/prompt", { sessionId = id, prompt = prompt_of("Hello") })
    self.rpc:call("session/close", { sessionId = id })
  end
end

---Goes on with an earlier process's session, if the agent can. No task has begun, so what it replays is not shown.
---@package
---@param capabilities any the agent's
---@param session table as for `session/new`
---@param id string?
function Client:resume(capabilities, session, id)
  local method = at(capabilities, "table", "sessionCapabilities", "resume") and "session/resume"
    or tables.at(capabilities, "loadSession") == true and "session/load"
  local function load()
    return self.rpc:call(method, tables.merge(session, { sessionId = id })) ~= nil
  end
  if id and method and (self.agent.resume or load)(self, id, load) then
    self.session, self.is_resumed = id, true
  end
end

---Ends a process that no longer answers, and says how it went.
---@package
---@return integer? code
---@return string stderr
function Client:finish()
  local code = fiber.timeout(EXIT_SECONDS, self.process.wait, self.process)
  local stderr = self.rpc.problem or fiber.timeout(EXIT_SECONDS, self.stderr.join, self.stderr) or ""
  self.process:close()
  return code, stderr
end

---Greets the agent, and gets a session in the right mode.
---@package
---@param place hh.Place
---@param instructions string
---@return boolean ready
---@return string? refusal with neither, the process has gone
function Client:begin(place, instructions)
  local agent, rpc = self.agent, self.rpc
  local answer, refusal = rpc:call("initialize", {
    protocolVersion = PROTOCOL,
    clientCapabilities = tables.merge({ session = { notices = frame.object() } }, agent.capabilities),
    clientInfo = { name = "hh", version = sys.version },
  })
  if not answer or answer.protocolVersion ~= PROTOCOL then
    return false, answer and ("it does not speak version %d of ACP"):format(PROTOCOL) or refusal
  end
  local can = answer.agentCapabilities
  local tools = { type = "http", name = "hh", url = place.lease.gate .. "/mcp", headers = {} }
  local takes_tools = not agent.has_tools and at(can, "boolean", "mcpCapabilities", "http")
  local session =
    { cwd = agent.cwd and agent.cwd(place) or place.lease.cwd, mcpServers = { takes_tools and tools or nil } }
  if not (takes_tools or agent.has_tools) then
    self.remark = ("%s takes no MCP server over HTTP, so it has none of hh's tools."):format(agent.title)
  end
  session._meta = agent.meta and agent.meta(place, instructions)
  self.can_steer = at(answer, "boolean", "_meta", "steering", "supported")
  self.can_see = at(can, "boolean", "promptCapabilities", "image")
  self:resume(can, session, place.session) -- first, since a new session may get a lost one's id
  local warming <close> = agent.slow_at_first and fiber.spawn(self.warm_up, self, session) or nil
  if not self.is_resumed then
    answer, refusal = rpc:call("session/new", session)
    self.session = at(answer, "string", "sessionId")
    if not self.session then
      return false, answer and "it gave no session" or refusal
    elseif at(can, "table", "sessionCapabilities", "title") then -- or it has a model make one up
      rpc:call("session/set_title", { sessionId = self.session, title = "hh" })
    end
  end
  if warming then
    warming:join()
  end
  if agent.mode then
    answer, refusal = rpc:call("session/set_mode", { sessionId = self.session, modeId = agent.mode })
  end
  return answer ~= nil, refusal
end

---@param agent hh.AcpAgent
---@param place hh.Place
---@return hh.AcpClient?
---@return string? status
---@return string? text
local function open(agent, place)
  local settings, project = agent.settings and agent.settings(), place.project()
  local instructions = agent.takes_instructions and project:instructions(agent.reads) or ""
  local argv, env = agent.start(place, instructions)
  if not argv then
    return nil, "failed", tostring(env)
  end
  ---@cast env table
  local process, problem = place.spawn(argv, { env = env })
  if not process then
    return nil, "failed", problem
  end
  local self = setmetatable({ agent = agent, process = process, settings = settings, offered = {}, owed = {} }, Client)
  self.project, self.instructions, self.remark = project, instructions, agent.remark and agent.remark()
  self.stderr, self.listed = fiber.spawn(outcomes.tail, process.stderr), Condition.new()
  self.rpc = Rpc.start(process.stdout, process.stdin, {
    notifications = {
      ["session/update"] = function(params)
        self:on_update(params)
      end,
    },
    requests = {
      ["session/request_permission"] = function(params)
        return self:on_permission(params)
      end,
    },
  })
  local ready, refusal = self:begin(place, instructions)
  if ready then
    return self
  elseif refusal then
    return nil, "unusable", ("%s cannot run in this sandbox (%s)."):format(agent.title, text.brief(refusal, 300))
  end
  local code, stderr = self:finish()
  return nil, outcomes.of_exit(agent.title, code, stderr, true)
end

---@package
---@param work hh.Work
---@return table prompt the first of a task
function Client:first_prompt(work)
  self.project = work.project()
  local name, arguments = work.text:match("^/(%S+)%s*(.*)$")
  local command = self.project:command(name)
  if not command and HARMLESS[name] and not self.offered[1] then -- a new process lists them a moment after it is ready
    fiber.timeout(LISTING_SECONDS, self.listed.wait, self.listed)
  end
  local is_own = not command and tables.find(tables.pluck(self.offered, "name"), name)
  if is_own and arguments:find("[`@]") then -- opencode would run !`LINE`, and read @PATH, with no call to judge
    work.report:note(("/%s goes to the model as plain words. As a command it takes no ` or @."):format(name))
  elseif is_own then
    -- An agent knows its command only if that stands alone, so the news before it waits for the next task.
    self.owed = tables.join(self.owed, { work.prompt:match("^(.+)Task: /") })
    return prompt_of(work.text)
  end
  local instructions, parts = self.project:instructions(self.agent.reads), self.owed
  if instructions ~= self.instructions then
    table.insert(parts, CHANGED:format(instructions ~= "" and instructions or "There are none."))
  end
  self.instructions, self.owed = instructions, {}
  parts = tables.join(parts, { work.prompt, command and self.project:expand(command, arguments) })
  if work.attachments and work.attachments[1] and not self.can_see then
    work.report:note(("%s takes no images, so it gets only the text."):format(self.agent.title))
  end
  return tables.join(prompt_of(table.concat(parts, "\n\n")), self.can_see and work.attachments or {})
end

---@package
---@param words string
---@return hh.AcpPending? nil if the agent takes nothing during a prompt
function Client:steer(words)
  if self.agent.steer then
    return self.agent.steer(self, prompt_of(words))
  end
  local params = { sessionId = self.session, prompt = prompt_of(words) }
  params._meta = { steering = { idleBehavior = "promptRequired" } }
  return self.can_steer and self.rpc:send("_session/steering", params) or nil
end

---Sends a prompt, and then whatever the model has yet to be told, until there is no more.
---@package
---@param work hh.Work
---@return hh.AcpTurn
---@return table? result the last prompt's
---@return string? error
function Client:converse(work)
  local untold, steers, stopped, pending = {}, {}, false, nil
  local function stop()
    stopped = true
    self.rpc:notify("session/cancel", { sessionId = self.session })
  end
  local function tell(words, later)
    local sent = pending and not later and self:steer(words)
    table.insert(sent and steers or untold, sent and { pending = sent, words = words } or words)
  end
  local function refused(words)
    tell(words, self.agent.stops_at_refusal)
  end
  local turn = Turn.new(work, self.agent, { refused = refused, stop = stop })
  self.turn = turn
  work.on_steer(function(words)
    tell("Added to the task: " .. words) -- or the agent would take a leading / for one of its own commands
  end)
  if self.agent.held then
    work.hold(function(call)
      return turn:hold(call)
    end)
  end
  local _ <close> = fiber.defer(function()
    self.turn = nil
    if pending and not pending.done then
      stop()
      fiber.timeout(CANCEL_SECONDS, self.rpc.await, self.rpc, pending)
    end
    if turn.breach or self.rpc.problem or pending and not pending.done then
      self.process:close()
    end
  end)
  local prompt = self:first_prompt(work)
  repeat
    pending = self.rpc:send("session/prompt", { sessionId = self.session, prompt = prompt })
    self.rpc:await(pending)
    while steers[1] do
      local steer = table.remove(steers, 1)
      local taken = self.rpc:await(steer.pending)
      if not taken or taken.outcome == "promptRequired" or taken.outcome == "failed" then -- it came as the prompt ended
        table.insert(untold, steer.words)
      end
    end
    local more = untold[1]
    prompt, untold = prompt_of(table.concat(untold, "\n\n")), {}
  until stopped or not (more and pending.result)
  return turn, pending.result, pending.error
end

---@param work hh.Work
---@return string status
---@return string text
local function run(work)
  local self = work.conversation --[[@as hh.AcpClient]]
  local title = self.agent.title
  if self.remark then
    work.report:note(self.remark)
    self.remark = nil
  end
  local turn, result, refusal = self:converse(work)
  if turn.breach then
    return "failed", turn.breach
  elseif not (result or refusal) then
    return outcomes.of_exit(title, self:finish())
  end
  local reason = result and result.stopReason
  return outcomes.of_task(work, title, {
    at_limit = turn.at_limit or reason == "max_turn_requests",
    problem = turn.problem
      or refusal and ("%s says: %s"):format(title, text.brief(refusal, 500))
      or reason ~= "end_turn" and ("%s stopped early (%s)."):format(
        title,
        LIMITS[reason] or text.brief(tostring(reason), 40)
      )
      or nil,
  })
end

local acp = { ADAPTER = calls.ADAPTER }

---@param agent hh.AcpAgent
---@return hh.Harness harness whose `agent` is the argument, for a harness of your own to build on
function acp.harness(agent)
  return {
    agent = agent,
    needs = agent.needs,
    asks = true,
    takes_images = true,
    run = run,
    open = function(place)
      return open(agent, place)
    end,
    own_processes = agent.own_processes,
    session_files = agent.session_files,
    session = function(client)
      return client.session, client.is_resumed
    end,
    commands = function(client)
      return tables.join(client.project.commands, client.offered)
    end,
    stale = function(client)
      return agent.settings and agent.settings() ~= client.settings and "its settings were edited" or nil
    end,
  }
end

return acp
