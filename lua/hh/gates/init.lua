-- The gate: `/TOKEN/…` on the sandbox's loopback leads to one agent's model and tools, and to nothing
-- else. It is open to a token only while that agent's task runs.
local Toolbox = require("hh.gates.tools.toolbox")
local counts = require("hh.async.counts")
local curl = require("hh.http.curl")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local http = require("hh.http")
local model_gate = require("hh.gates.model")
local serve_tools = require("hh.gates.tools.mcp.endpoint")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")

local HEAD_SECONDS = 30
local BODY_BYTES = 32 * 1024 * 1024
local REQUESTS_AT_ONCE = 16

---@class hh.GatePass
---@field conversation hh.Conversation whose token it takes
---@field scope hh.Fiber
---@field task? hh.Task
---@field requests integer under way

---@class hh.Gate
---@field private tools hh.Tools
---@field private openings hh.GatePass[]
local Gate = {}
Gate.__index = Gate

---@param tools hh.Tools
---@return hh.Gate
function Gate.new(tools)
  return setmetatable({ tools = tools, openings = {} }, Gate)
end

---Serves a conversation's token until `scope` ends.
---@param conversation hh.Conversation
---@param scope hh.Fiber
---@param task? hh.Task without one its program is starting, and may list the models and the tools but use neither
function Gate:open(conversation, scope, task)
  local opening = { conversation = conversation, scope = scope, task = task, requests = 0 }
  table.insert(self.openings, opening)
  scope:at_end(function()
    self.openings = tables.without(self.openings, opening)
  end)
  if task then
    scope:spawn(curl.keep_spare)
  end
end

---@param conversation hh.Conversation
---@param scope hh.Fiber its MCP servers end with it
---@return hh.Toolbox
function Gate:toolbox(conversation, scope)
  return Toolbox.new(self.tools, conversation, scope)
end

---@private
---@param token string
---@return hh.GatePass?
function Gate:find(token)
  return tables.first(self.openings, function(opening)
    return not opening.scope.cancelled and sys.same_secret(opening.conversation.token, token)
  end)
end

---@param task hh.Task
---@param body string of a request to the model
---@return string
local function with_real_model(task, body)
  local alias = task.conversation.harness.alias
  local named = alias and '"model":' .. frame.encode(alias)
  local first = named and body:find(named, 1, true)
  local real = '"model":' .. frame.encode(task.profile.model)
  return first and body:sub(1, first - 1) .. real .. body:sub(first + #named) or body
end

---@private
---@param opening hh.GatePass
---@param request hh.HttpRequest
---@param route string
---@param stream hh.Stream
---@return boolean? goes_on the connection can take another request
function Gate:answer(opening, request, route, stream)
  local task, profile = opening.task, opening.conversation.profile
  local _ <close> = counts.hold(opening, "requests")
  if opening.requests > REQUESTS_AT_ONCE then
    return model_gate.refuse(stream, 429, ("a task may have %d requests open at once"):format(REQUESTS_AT_ONCE))
  end
  local body, problem, status = http.read_body(stream, request, BODY_BYTES)
  if not body then
    return model_gate.refuse(stream, status or 400, problem or "the body was cut")
  elseif route == "/mcp" then
    return fiber.race(function()
      serve_tools(opening.conversation.toolbox, task, request, body, stream)
      return true
    end, function()
      stream:await_end() -- the agent has given the call up, so it must not run after a late yes
    end)
  elseif request.method == "GET" then
    return model_gate.list(profile, request, route, stream)
  elseif not task then
    return model_gate.refuse(stream, 403, "this gate serves the model only to a task that is running")
  end
  model_gate.infer(task, request, route, with_real_model(task, body), stream)
end

---Serves one connection from the sandbox.
---@param stream hh.Stream
function Gate:serve(stream)
  repeat
    local request, problem, status = fiber.timeout(HEAD_SECONDS, http.read_request, stream)
    if not request then
      if type(status) == "number" then -- or else the client has gone, or is idle
        model_gate.refuse(stream, status, problem)
      end
      return
    end
    local token, route = request.target:match("^/(%x+)(/[^?]*)")
    local opening = token and self:find(token)
    if not opening then
      return model_gate.refuse(stream, 403, "this gate serves only a task that is running, by its token")
    end
    -- Under the task, so that its end cuts the request off.
    local work <close> = opening.scope:spawn(self.answer, self, opening, request, route, stream)
    local goes_on = work:join()
  until goes_on ~= true
end

return Gate
