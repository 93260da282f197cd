-- Calls the policy's hooks and remembers what they said. It fails closed.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local requests = require("hh.room.policy.requests")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local usercode = require("hh.util.usercode")

local REMEMBERED = 100
local MOST_APPROVALS = 16
local CANNOT_ASK = { answer = true, hold = true, view = true, type = true } -- hooks, and actions on a terminal

---@alias hh.Verdict boolean|"ask"|{ approvals: integer }
---@alias hh.Hook fun(request: hh.Request): hh.Verdict, string?

---Each hook also gets the default one, to leave a request to.
---@class hh.Hooks
---@field join? fun(request: hh.JoinRequest, default: hh.Hook): hh.Verdict, string?
---@field command? fun(request: hh.CommandRequest, default: hh.Hook): hh.Verdict, string?
---@field grant? fun(request: hh.GrantRequest, default: hh.Hook): hh.Verdict, string?
---@field hold? fun(request: hh.HoldRequest, default: hh.Hook): boolean, string?
---@field answer? fun(request: hh.AnswerRequest, default: hh.Hook): boolean, string?
---@field drive? fun(request: hh.Request, default: hh.Hook): hh.Verdict, string?
---@field task? fun(request: hh.TaskRequest, default: hh.Hook): hh.Verdict, string?
---@field try? fun(request: hh.TaskRequest, default: hh.Hook): hh.Verdict, string?
---@field merge? fun(request: hh.MergeRequest, default: hh.Hook): hh.Verdict, string?
---@field model? fun(request: hh.ModelRequest, default: hh.Hook): hh.Verdict, string?
---@field tool? fun(request: hh.ToolRequest, default: hh.Hook): hh.Verdict, string?
---@field egress? fun(request: hh.EgressRequest, default: hh.Hook): hh.Verdict, string?
---@field terminal? fun(request: hh.TerminalRequest, default: hh.Hook): hh.Verdict, string?
---@field script? fun(request: hh.ScriptRequest, default: hh.Hook): hh.Verdict, string?

---@class hh.Decision
---@field hook string
---@field where string the hook's file and line
---@field actor? string
---@field about string
---@field verdict boolean|"ask"
---@field approvals? integer how many people must say yes, if the hook gave a number
---@field reason? string
---@field broken? boolean the hook failed to answer
---@field answer? boolean the owner's, after "ask"
---@field by? string who answered: the owner, or a moderator
---@field approvers? string[] those who said yes
---@field choice? string the key of the choice that they made

---@class hh.Policy
---@field decisions hh.Decision[] the latest, oldest first
---@field hooks table<string, function> a new table after each reload
---@field edited table<string, boolean> the hooks that are neither a default nor a plain copy of one
local Policy = {}
Policy.__index = Policy

local DEFAULTS = assert(usercode.load(paths.shipped("config/policy.lua"), "table"))

Policy.HOOKS = tables.keys(DEFAULTS)

---@param source string|hh.Hooks a file, or its table
---@return hh.Hooks?
---@return string? problem
function Policy.load(source)
  local hooks, problem = source, nil
  if type(source) == "string" then
    hooks, problem = usercode.load(source, "table")
  end
  if type(hooks) ~= "table" then
    return nil, problem
  end
  local where = type(source) == "string" and source or "policy"
  for name, hook in pairs(hooks) do
    if not DEFAULTS[name] then
      local nearest = text.nearest(tostring(name), Policy.HOOKS)
      return nil, ("%s: there is no hook %q; the nearest is %q"):format(where, tostring(name), nearest)
    elseif type(hook) ~= "function" then
      return nil, ("%s: the hook %q must be a function, not a %s"):format(where, name, type(hook))
    end
  end
  return hooks
end

---@return hh.Policy with the default hooks
function Policy.new()
  return setmetatable({ hooks = DEFAULTS, edited = {}, decisions = {} }, Policy)
end

---@param hook function
---@return string? the lines that define it
local function source_of(hook)
  local info = debug.getinfo(hook, "S")
  local lines = text.matches(fs.read(info.source:match("^@(.*)") or ""), "([^\r\n]*)\r?\n")
  return lines[info.lastlinedefined] and table.concat(lines, "\n", info.linedefined, info.lastlinedefined)
end

---@param hooks hh.Hooks those left out keep their default
function Policy:use(hooks)
  self.hooks, self.edited = tables.merge(DEFAULTS, hooks), {}
  for name, hook in pairs(hooks) do
    self.edited[name] = source_of(hook) ~= source_of(DEFAULTS[name])
  end
  if not self.edited.try and self.edited.task then -- or /try would be a way round a strict `task`
    self.hooks.try = self.hooks.task
  end
end

---@param name string the hook
---@param request table
---@return hh.Decision
function Policy:decide(name, request)
  local hook = assert(self.hooks[name], "no such hook")
  local info = debug.getinfo(hook, "S")
  local decision = {
    hook = name,
    where = ("%s:%d"):format(info.short_src, info.linedefined),
    actor = request.actor and request.actor.name,
    about = requests.describe(request),
  }
  local ok, verdict, reason = usercode.call(hook, requests.read_only(request), DEFAULTS[name])
  local fault
  if ok and type(verdict) == "table" and rawget(verdict, "approvals") ~= nil then
    local count = type(verdict.approvals) == "number" and math.tointeger(verdict.approvals)
    verdict, decision.approvals = "ask", count or 0
  end
  if not ok then
    fault = verdict
  elseif decision.approvals and (decision.approvals < 1 or decision.approvals > MOST_APPROVALS) then
    fault = ("%s: approvals must be a whole number from 1 to %d"):format(decision.where, MOST_APPROVALS)
  elseif verdict == "ask" and CANNOT_ASK[request.terminal and request.action or name] then
    fault = ('%s: it returned "ask", but this hook takes only true or false'):format(decision.where)
  elseif type(verdict) ~= "boolean" and verdict ~= "ask" then
    local shown = type(verdict) == "string" and ("%q"):format(verdict) or type(verdict)
    fault = ('%s: it returned %s, not true, false or "ask"'):format(decision.where, shown)
  end
  if fault then
    decision.verdict, decision.broken, decision.approvals = false, true, nil
    decision.reason = ("the policy's %s hook failed: %s"):format(name, fault)
  elseif verdict then
    decision.verdict = verdict
  else
    decision.verdict = false
    decision.reason = type(reason) == "string" and reason:gsub("%.$", "") or "the room's policy does not allow it"
  end
  return decision
end

---Keeps a decision for /why.
---@param decision hh.Decision
---@return hh.Decision
function Policy:remember(decision)
  tables.keep(self.decisions, decision, REMEMBERED)
  return decision
end

return Policy
