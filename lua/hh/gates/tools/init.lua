-- The tools that hh adds to every agent's own: the web, approved scripts, and those of features and plugins.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local usercode = require("hh.util.usercode")
local web = require("hh.gates.tools.web")

local ARGUMENT_LIMIT, ARGUMENT_BYTES = 256, 100 * 1024
local OUTPUT_LIMIT = 16000 -- each of a script's two outputs
local SCRIPT_SECONDS, PLUGIN_SECONDS = 300, 300

---@alias hh.ToolPart string|{ image: string } text, or the bytes of an image
---@alias hh.ToolOutput string|hh.ToolPart[]

---@class hh.Tool
---@field name string
---@field description string
---@field schema table the JSON schema of its arguments
---@field kind? "fetch" for the `tool` hook; "other" by default
---@field server? string the room file's MCP server that has it
---@field is_shell? boolean it runs its `command`, so an agent with `tools = "approved"` does not get it
---@field is_outside? boolean it acts outside the sandbox, where no fork holds what it changes
---@field call fun(task: hh.Task, arguments: table, exact: table): hh.ToolOutput?, hh.ToolOutput? or nil and a problem

---What a plugin's tool is given.
---@class hh.ToolUse
---@field arguments table as the model gave them; nothing has held them to the schema
---@field agent string
---@field member hh.Member who gave the task
---@field task integer

---@class hh.PluginTool
---@field name string
---@field description string
---@field schema? table the JSON schema of its arguments; without one it takes none
---@field run fun(use: hh.ToolUse): hh.ToolOutput?, string? for the model, or nil and a problem

---@class hh.Tools
---@field room hh.Room
---@field private scripts hh.Scripts
---@field private added hh.Tool[] newest first
---@field private reloads integer
local Tools = {}
Tools.__index = Tools

local PLUGIN_TOOL = schema.record({
  name = schema.text("up to 40 lower-case letters, digits, - and _", function(name)
    return #name <= 40 and name:find("^%l[%l%d_-]*$") and not name:find("__")
  end),
  description = schema.string,
  schema = schema.rule('a JSON schema with type = "object"', function(value)
    return tables.at(value, "type") == "object" and pcall(frame.encode, value) or false
  end),
  run = schema.callable,
})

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
    schema = { type = "object", properties = { args = { type = "array", items = { type = "string" } } } },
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
      local output = run.stdout .. run.stderr .. (run.truncated and "\n[the rest was cut]" or "")
      if run.code ~= 0 then
        return nil, text.trim(("%s\nexit code %d"):format(output, run.code))
      end
      return output == "" and "[no output]" or output
    end,
  }
end

---@param room hh.Room
---@param scripts hh.Scripts
---@return hh.Tools
function Tools.new(room, scripts)
  return setmetatable({ room = room, scripts = scripts, added = {}, reloads = 0 }, Tools)
end

---@param tool hh.Tool
---@return fun() remove
function Tools:add(tool)
  table.insert(self.added, 1, tool)
  return function()
    self.added = tables.without(self.added, tool)
  end
end

---@param output any
---@return boolean
local function is_output(output)
  local parts = type(output) == "table" and output or { output }
  return tables.size(parts) == #parts
    and not tables.first(parts, function(part)
      return type(part) ~= "string" and not tables.typed(part, "string", "image")
    end)
end

---@param given hh.PluginTool
---@return fun()? remove
---@return string? problem
function Tools:add_for_plugin(given)
  local problem = schema.check(PLUGIN_TOOL, given, "plugin:tool")
  if problem or not (given.name and given.description and given.run) then
    return nil, problem or "plugin:tool: it needs a name, a description and a function `run`"
  end
  local function run(task, arguments)
    local output, cause = given.run({ arguments = arguments, agent = task.agent, member = task.from, task = task.id })
    assert(not output or is_output(output), "`run` must return text, or a list of text and { image = BYTES }")
    return output or not cause and output == nil and "" or nil, cause and tostring(cause)
  end
  local input = tables.merge({ type = "object" }, given.schema)
  input.properties = next(input.properties or {}) and input.properties or frame.object()
  return self:add({
    name = given.name,
    description = given.description,
    schema = input,
    is_outside = true,
    call = function(task, arguments)
      local ok, output, cause = fiber.try(fiber.timeout, PLUGIN_SECONDS, run, task, arguments)
      if not ok then
        self.room:tell_owner("error", ("The tool %s failed: %s"):format(given.name, usercode.traceback(cause)))
        return nil, "it failed with an error, which the owner can see"
      end
      return output, cause
    end,
  })
end

---@return hh.Tool[] tools of which the first of each name counts
function Tools:list()
  local scripts = tables.map(tables.values(self.scripts.approved), function(script)
    return script_tool(self.scripts, script)
  end)
  return tables.join({ web.fetch, self.room.config.search and web.search or nil }, scripts, self.added)
end

---@return string what changes whenever the tools on offer may have
function Tools:version()
  local described = tables.map(self:list(), function(tool)
    return frame.encode({ tool.name, tool.description, tool.schema })
  end)
  return text.digest(self.reloads .. table.concat(described), 32)
end

---Reads the scripts' folders again, and has each agent's next task connect to the MCP servers afresh.
---@return string[] news
---@return string[] problems
function Tools:reload()
  local news, problems = self.scripts:reload()
  if next(self.room.config.mcp or {}) then
    self.reloads = self.reloads + 1
    table.insert(news, "The MCP servers are asked for their tools again, for the next task")
  end
  return news, problems
end

return Tools
