-- The tools of one conversation: the room's, and those of its own connections to the room file's MCP servers.
-- Each call is judged here, whatever the agent's program asks or does not ask.
local Client = require("hh.gates.tools.mcp.client")
local approvals = require("hh.agent.approvals")
local attachments = require("hh.agent.attachments")
local fiber = require("hh.async.fiber")
local images = require("hh.util.images")
local mcp = require("hh.gates.tools.mcp")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local TEXT_BYTES, MOST_IMAGES = 64 * 1024, 4 -- of one result

---@class hh.Toolbox
---@field private tools hh.Tools
---@field private conversation hh.Conversation
---@field private scope hh.Fiber
---@field private version string of the room's tools, when it was made
---@field private clients hh.McpClient[]
---@field private served hh.Tool[] the servers'
---@field private connecting? hh.Fiber
local Toolbox = {}
Toolbox.__index = Toolbox

---@param tools hh.Tools
---@param conversation hh.Conversation
---@param scope hh.Fiber its servers end with it
---@return hh.Toolbox
function Toolbox.new(tools, conversation, scope)
  local self = { tools = tools, conversation = conversation, scope = scope, clients = {}, served = {} }
  self.version = tools:version()
  return setmetatable(self, Toolbox)
end

---@private
---@param name string
---@return hh.Tool[]
function Toolbox:tools_of(name)
  local room, agent = self.tools.room, self.conversation.agent
  local client = Client.new(room.config.mcp[name], self.conversation, self.scope)
  table.insert(self.clients, client)
  local tools, problem = mcp.tools(name, client)
  if not tools then
    client:close()
    room:notice("warn", ("%s goes without the tools of mcp.%s: %s. /reload tries again."):format(agent, name, problem))
  elseif problem then
    room:notice("warn", ("mcp.%s: %s."):format(name, problem))
  end
  return tools or {}
end

---Starts the servers and learns their tools, the first time, and waits for that.
function Toolbox:connect()
  local names = tables.keys(self.tools.room.config.mcp or {})
  self.connecting = self.connecting
    or names[1]
      and self.scope:spawn(function()
        self.served = tables.join(table.unpack(fiber.map(names, function(name)
          return self:tools_of(name)
        end)))
      end)
  return self.connecting and self.connecting:ended()
end

---What is on offer now: a script that is withdrawn in mid-task can no longer be called.
---@return hh.Tool[]
function Toolbox:list()
  local taken, is_confined = {}, tables.at(self.conversation.profile, "tools") == "approved"
  return tables.filter(tables.join(self.tools:list(), self.served), function(tool)
    local is_first = not taken[tool.name]
    taken[tool.name] = true
    return is_first and not (tool.is_shell and is_confined)
  end)
end

---@param name any
---@return hh.Tool?
function Toolbox:find(name)
  return tables.lookup(self:list(), "name", name)
end

---An agent reads its list of tools once, so a new tool needs a new conversation. So does a `command` server that
---was started again, since a task's end spares only the processes that were there before the first.
---@return string? reason
function Toolbox:stale()
  local restarted = tables.first(self.clients, function(client)
    return client.connections > 1 and client.options.command
  end)
  return self.version ~= self.tools:version() and "its tools changed"
    or restarted and "one of its tool servers had to be restarted"
end

---@param bytes string
---@param task? hh.Task
---@param count integer of the images before it
---@return hh.Image?
---@return string? problem
local function image_for(bytes, task, count)
  if not (task and attachments.can_show(task, "a tool's image")) then
    return nil, "this model cannot see images"
  elseif count >= MOST_IMAGES then
    return nil, ("a result may hold %d images"):format(MOST_IMAGES)
  end
  return images.block(bytes)
end

---@param output hh.ToolOutput
---@param task? hh.Task
---@return table[] blocks its text, and then its images
local function content_of(output, task)
  local words, blocks = {}, {}
  for _, part in ipairs(type(output) == "table" and output or { output }) do
    if type(part) == "string" then
      table.insert(words, part)
    else
      local image, problem = image_for(part.image, task, #blocks)
      table.insert(image and blocks or words, image or ("[An image is left out: %s.]"):format(problem))
    end
  end
  local whole = throttle.clean(text.shorten(table.concat(words, "\n"), TEXT_BYTES))
  if whole ~= "" or not blocks[1] then
    table.insert(blocks, 1, { type = "text", text = whole ~= "" and whole or "[no output]" })
  end
  return blocks
end

---@param task hh.Task
---@param tool hh.Tool
---@param arguments table
---@param exact table
---@return hh.ToolOutput? output
---@return hh.ToolOutput? problem
local function run(task, tool, arguments, exact)
  local call = { id = text.token(8), tool = tool.name, arguments = arguments }
  local _ <close> = fiber.defer(function()
    task.around:call_ended(call.id)
  end)
  if not approvals.redeem(task, call) then
    local yes, reason = approvals.judge(task, call)
    if not yes then
      return nil, "refused: " .. tostring(reason)
    end
    task.around:before_call(call)
  end
  task.room.events:emit("tool", { agent = task.agent, task = task.id, name = tool.name, arguments = arguments })
  return tool.call(task, arguments, exact)
end

---@param task? hh.Task without one, nothing runs
---@param name any
---@param arguments table
---@param exact table the same, with `frame.null` for each null
---@return table[] content
---@return boolean is_error
function Toolbox:call(task, name, arguments, exact)
  self:connect()
  local tool = self:find(name)
  if not (task and tool) then
    local words = "there is no tool %s; the owner may have withdrawn it"
    return content_of(words:format(text.brief(tostring(name), 80))), true
  end
  local output, problem = run(task, tool, arguments, exact)
  return content_of(output or problem or "it failed", task), not output
end

return Toolbox
