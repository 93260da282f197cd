-- A client of the Agent Client Protocol (ACP), version 1. `acp.harness` makes a harness of any agent that
-- speaks it: the agent's process is kept, and each task is a prompt in the same session.
local Rpc = require("hh.agent.acp.rpc")
local Turn = require("hh.agent.acp.turn")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local outcomes = require("hh.agent.outcomes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local PROTOCOL = 1
local CANCEL_SECONDS = 1
local EXIT_SECONDS = 2

---What differs between agents. Only `title` and `start` are needed.
---@class hh.AcpAgent
---@field title string
---@field needs? hh.Program[]
---@field start fun(place: hh.Place): string[], table<string, string> its command, and its variables
---@field cwd? fun(place: hh.Place): string where the session works; the workspace by default
---@field has_tools? boolean its own config names hh's tools, so the session need not
---@field settings? fun(): string when this changes, the next task gets a new process
---@field remark? fun(): string? said in the first task of each conversation
---@field slow_at_first? boolean a process's first prompt takes long to set up, so it is sent one in advance
---@field describe? fun(call: hh.AcpCall, fields: table) fills in what ACP's own fields leave out
---@field asks_early? boolean it may ask before the update, "in_progress", that has the call's arguments
---@field never_asks? fun(call: hh.AcpCall): boolean it is known to do nothing, and to ask nothing
---@field live? fun(update: table): string? a running command's new output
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
  if update.sessionUpdate == "session_info_update" then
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
  local yes = self.turn and self.turn:permit(at(params, "table", "toolCall") or {})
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

---@param agent hh.AcpAgent
---@param place hh.Place
---@return hh.AcpClient?
---@return string? status
---@return string? text
local function open(agent, place)
  local settings = agent.settings and agent.settings()
  local argv, env = agent.start(place)
  local process, problem = place.spawn(argv, { env = env })
  if not process then
    return nil, "failed", problem
  end
  local self = setmetatable({ agent = agent, process = process, settings = settings }, Client)
  self.remark = agent.remark and agent.remark()
  self.stderr = fiber.spawn(outcomes.tail, process.stderr)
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
  local hello = { protocolVersion = PROTOCOL, clientCapabilities = frame.object() }
  hello.clientInfo = { name = "hh", version = sys.version }
  local answer, refusal = self.rpc:call("initialize", hello)
  if answer and answer.protocolVersion ~= PROTOCOL then
    answer, refusal = nil, ("it does not speak version %d of ACP"):format(PROTOCOL)
  elseif answer then
    local tools = { type = "http", name = "hh", url = place.lease.gate .. "/mcp", headers = {} }
    local cwd = agent.cwd and agent.cwd(place) or place.lease.cwd
    local session = { cwd = cwd, mcpServers = agent.has_tools and {} or { tools } }
    self:resume(answer.agentCapabilities, session, place.session) -- first, since a new session may get a lost one's id
    local warming <close> = agent.slow_at_first and fiber.spawn(self.warm_up, self, session) or nil
    if not self.is_resumed then
      answer, refusal = self.rpc:call("session/new", session)
      self.session = at(answer, "string", "sessionId")
    end
    if warming then
      warming:join()
    end
  end
  if self.session then
    return self
  elseif answer or refusal then
    return nil, "unusable", ("%s cannot run in this sandbox (%s)."):format(agent.title, text.brief(refusal or "", 300))
  end
  local code, stderr = self:finish()
  return nil, outcomes.of_exit(agent.title, code, stderr, true)
end

---Sends a prompt, and then whatever the model has yet to be told, until there is no more.
---@package
---@param work hh.Work
---@return hh.AcpTurn
---@return table? result the last prompt's
---@return string? error
function Client:converse(work)
  local untold, steers, stopped, pending = { work.prompt }, {}, false, nil
  local function stop()
    stopped = true
    self.rpc:notify("session/cancel", { sessionId = self.session })
  end
  local function tell(words)
    local sent = self.agent.steer and self.agent.steer(self, prompt_of(words))
    if sent then
      table.insert(steers, { pending = sent, words = words })
    else
      table.insert(untold, words)
    end
  end
  local turn = Turn.new(work, self.agent, { tell = tell, stop = stop })
  self.turn = turn
  work.on_steer(tell)
  local _ <close> = fiber.defer(function()
    self.turn = nil
    if pending and not pending.done then
      stop()
      fiber.timeout(CANCEL_SECONDS, self.rpc.await, self.rpc, pending)
    end
    if turn.breach or pending and not pending.done then
      self.process:close()
    end
  end)
  repeat
    pending =
      self.rpc:send("session/prompt", { sessionId = self.session, prompt = prompt_of(table.concat(untold, "\n\n")) })
    untold = {}
    self.rpc:await(pending)
    while steers[1] do
      local steer = table.remove(steers, 1)
      local taken = self.rpc:await(steer.pending)
      if not taken then -- it came as the prompt ended, so it goes into the next
        table.insert(untold, steer.words)
      end
    end
  until stopped or not (untold[1] and pending.result)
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
    local warning = "%s ran a call without a yes (%s), so hh ended its conversation. Check what the call did."
    return "failed", warning:format(title, turn.breach)
  elseif not (result or refusal) then
    return outcomes.of_exit(title, self:finish())
  end
  local reason = result and result.stopReason
  return outcomes.of_task(work, title, {
    at_limit = turn.at_limit or reason == "max_turn_requests",
    problem = turn.problem
      or refusal and ("%s says: %s"):format(title, text.brief(refusal, 500))
      or reason ~= "end_turn" and ("%s stopped early (%s)."):format(title, text.brief(tostring(reason), 40))
      or nil,
  })
end

local acp = {}

---@param agent hh.AcpAgent
---@return hh.Harness harness whose `agent` is the argument, for a harness of your own to build on
function acp.harness(agent)
  return {
    agent = agent,
    needs = agent.needs,
    asks = true,
    run = run,
    open = function(place)
      return open(agent, place)
    end,
    session = function(client)
      return client.session, client.is_resumed
    end,
    stale = function(client)
      return agent.settings and agent.settings() ~= client.settings and "its settings were edited" or nil
    end,
  }
end

return acp
