-- The tools that hh adds to an agent's own, as an MCP server (streamable HTTP, without sessions) at the gate.
-- Only the protocol is on the host: each call runs in the sandbox, as the agent.
local frame = require("hh.core.frame")
local http = require("hh.http")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")
local web = require("hh.gates.tools.web")

local PROTOCOLS = { "2025-06-18", "2025-03-26" }
local ARGUMENT_LIMIT, ARGUMENT_BYTES = 256, 100 * 1024
local OUTPUT_LIMIT = 16000 -- each of a script's two outputs
local SCRIPT_SECONDS = 300

local tools = {}

---@class hh.Tool
---@field name string
---@field description string
---@field properties table<string, table> the JSON schema of each argument
---@field required string[]
---@field is_shell? boolean it runs any command, so an agent with `tools = "approved"` does not get it
---@field call fun(task: hh.Task, arguments: table): string?, string? text for the model, or nil and a problem

---@param given any
---@return string[]?
local function words_in(given)
  if type(given) ~= "table" or #given > ARGUMENT_LIMIT or #given == 0 and next(given) then
    return nil
  end
  local words = tables.map(given, function(word)
    return type(word) ~= "table" and not tostring(word):find("\0", 1, true) and tostring(word) or nil
  end)
  return #words == #given and #table.concat(words) <= ARGUMENT_BYTES and words or nil
end

---@param scripts hh.Scripts
---@param script hh.Script
---@return hh.Tool
local function script_tool(scripts, script)
  return {
    name = script.name,
    description = script.description,
    properties = { args = { type = "array", items = { type = "string" } } },
    required = {},
    call = function(task, arguments)
      local words = words_in(arguments.args or {})
      if not words then
        return nil,
          ('"args" must be a list of at most %d strings, %s in all'):format(ARGUMENT_LIMIT, text.size(ARGUMENT_BYTES))
      end
      local path, problem = scripts:locate(task.sandbox, script)
      local run
      if path then
        local options = { member = task.agent, limit = OUTPUT_LIMIT, timeout = SCRIPT_SECONDS }
        run, problem = task.sandbox:exec(tables.join({ path }, words), options)
      end
      if not run then
        return nil, problem
      end
      local output = throttle.clean(run.stdout .. run.stderr) .. (run.truncated and "\n[the rest was cut]" or "")
      if run.code ~= 0 then
        return nil, text.trim(("%s\nexit code %d"):format(output, run.code))
      end
      return output == "" and "[no output]" or output
    end,
  }
end

---What is on offer now: a script that is withdrawn in mid-task can no longer be called.
---@param room hh.Room
---@param scripts hh.Scripts
---@return hh.Tool[]
function tools.offered(room, scripts)
  local approved = scripts.approved
  return tables.join(
    { web.fetch, room.config.search and web.search or nil },
    tables.map(tables.keys(approved), function(name)
      return script_tool(scripts, approved[name])
    end)
  )
end

---@param task hh.Task
---@param offered hh.Tool[]
---@param name any
---@param arguments table
---@return string? output
---@return string? problem
local function call(task, offered, name, arguments)
  for _, tool in ipairs(offered) do
    if tool.name == name then
      task.room.events:emit("tool", { agent = task.agent, task = task.id, name = name, arguments = arguments })
      return tool.call(task, arguments)
    end
  end
  return nil, ("there is no tool %s; the owner may have withdrawn it"):format(text.brief(tostring(name), 80))
end

---@type table<string, fun(task: hh.Task?, params: table, offered: hh.Tool[]): table>
local METHODS = {
  initialize = function(_, params)
    return {
      protocolVersion = PROTOCOLS[tables.find(PROTOCOLS, params.protocolVersion) or 1],
      capabilities = { tools = frame.object() },
      serverInfo = { name = "hh", version = sys.version },
    }
  end,
  ping = function()
    return frame.object()
  end,
  ["tools/list"] = function(_, _, offered)
    return {
      tools = tables.map(offered, function(tool)
        local schema = { type = "object", properties = tool.properties, required = tool.required }
        return { name = tool.name, description = tool.description, inputSchema = schema }
      end),
    }
  end,
  ["tools/call"] = function(task, params, offered)
    local arguments = type(params.arguments) == "table" and params.arguments or {}
    local output, problem = call(task --[[@as hh.Task]], task and offered or {}, params.name, arguments)
    return { content = { { type = "text", text = output or tostring(problem) } }, isError = not output }
  end,
}

---Answers one request. The caller cancels it when the task ends.
---@param task? hh.Task without one, the tools are only listed
---@param offered hh.Tool[]
---@param request hh.HttpRequest
---@param body string
---@param stream hh.Stream
function tools.serve(task, offered, request, body, stream)
  if request.method ~= "POST" then
    return http.respond(stream, 405, "", { allow = "POST" })
  end
  local message, status, reply = frame.decode(body), 200, { jsonrpc = "2.0" }
  local id = type(message) == "table" and message.id
  if type(message) ~= "table" or type(message.method) ~= "string" or type(id) == "table" then
    status, reply.error = 400, { code = -32600, message = "this is not a JSON-RPC request" }
  elseif id == nil then
    return http.respond(stream, 202, "")
  elseif METHODS[message.method] then
    reply.id, reply.result =
      id, METHODS[message.method](task, type(message.params) == "table" and message.params or {}, offered)
  else
    reply.id, reply.error = id, { code = -32601, message = "no such method" }
  end
  return http.respond(stream, status, frame.encode(reply), { ["content-type"] = "application/json" })
end

return tools
