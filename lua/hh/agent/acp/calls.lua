-- Reads an agent's tool calls. All of it comes from the sandbox, so any field may be missing or of the wrong type.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local MOST_DIFFS = 1024 -- in one call that is to be judged

-- ACP's kinds, as the policy's.
local KINDS = {
  execute = "execute",
  edit = "edit",
  delete = "edit",
  move = "edit",
  read = "read",
  search = "read",
  fetch = "fetch",
}

-- What agents put before the name of a tool on hh's server.
local SERVED = { "^mcp__hh__(.+)", "^mcp[._]hh[._](.+)", "^hh__?(.+)" }
local FETCHES = { fetch = true, search = true }

---One tool call, as far as it is known.
---@class hh.AcpCall: hh.ToolCall
---@field name? string the tool's, as the model has it
---@field title? string
---@field output string what has been shown of it live, for agents that repeat it all in each update
---@field printed? hh.Bounded all of that, for agents that do not repeat it at the end
---@field announced? boolean the agent has told of it
---@field held? boolean it was judged at the model gate
---@field is_thought? boolean it is the agent's own work on its memory, such as a summary, and needs no yes
---@field shown? boolean
---@field allowed? boolean nil until it has been judged

local calls = {}

---@param fields table
---@return table? arguments unless they are empty, as they are while the model still writes them
local function input_of(fields)
  local input = at(fields, "table", "rawInput")
  return input and next(input) ~= nil and input or nil
end

---Names a call's tool, once all else is known.
---@param call hh.AcpCall
function calls.name(call)
  for _, pattern in ipairs(SERVED) do
    local tool = (call.name or ""):match(pattern)
    if tool then
      call.tool, call.served, call.kind = tool, true, FETCHES[tool] and "fetch" or "other"
      call.command, call.paths = nil, nil
      return
    end
  end
  call.tool = text.brief(call.tool or call.name or call.title or "tool", 80)
end

---Takes in the fields of a `tool_call`, of an update to one, or of a request for permission. Each that is there
---replaces the earlier one.
---@param call hh.AcpCall
---@param fields table
function calls.absorb(call, fields)
  call.tool = nil
  call.name = call.held and call.name or at(fields, "string", "name") or call.name
  call.title = at(fields, "string", "title") or call.title
  call.kind = at(fields, "string", "kind") and (KINDS[fields.kind] or "other") or call.kind or "other"
  call.is_thought = fields.kind == "think" or fields.kind == nil and call.is_thought
  call.arguments = input_of(fields) or call.arguments or {}
  call.command = call.kind == "execute" and at(call.arguments, "string", "command") or nil
  local paths = tables.map(at(fields, "table", "locations") or {}, function(location)
    return at(location, "string", "path")
  end)
  call.paths = call.kind ~= "execute" and paths[1] and paths or call.paths
  local diffs = tables.filter(at(fields, "table", "content") or {}, function(item)
    return at(item, "string", "type") == "diff"
  end)
  call.too_long = call.too_long or #diffs > MOST_DIFFS or nil
  if not diffs[1] or call.allowed ~= nil and not call.held then
    return
  end
  call.paths = call.paths or {}
  for _, diff in ipairs(tables.head(diffs, MOST_DIFFS)) do
    local path = at(diff, "string", "path")
    if path and not tables.find(call.paths, path) then
      table.insert(call.paths, path)
    end
  end
  local changes = tables.map(tables.head(diffs, MOST_DIFFS), function(diff)
    local before, after = at(diff, "string", "oldText"), at(diff, "string", "newText")
    return { path = at(diff, "string", "path") or "", before = before, after = after or "" }
  end)
  local only = not changes[2] and changes[1] or {}
  call.before, call.after, call.changes = only.before, only.after, changes[2] and changes
end

---@param update table
---@return string the text among its content
function calls.text(update)
  local parts = tables.map(at(update, "table", "content") or {}, function(item)
    return at(item, "string", "content", "text")
  end)
  return table.concat(parts, "\n")
end

---What is new in an update whose content is all the output so far, or the end of it.
---@param call hh.AcpCall
---@param update table
---@return string
function calls.new_output(call, update)
  local all, before = calls.text(update), call.output
  if all == "" then
    return ""
  end
  call.output = all
  return all:sub(1, #before) == before and all:sub(#before + 1) or "\n" .. all:sub(-1024)
end

---What the adapters of Claude Code and Codex share. A command's output and exit code are in a `_meta`.
calls.ADAPTER = {
  capabilities = { _meta = { terminal_output = true, terminal_output_delta = true } },
  prints_errors = true,
  numbers_messages = true,
  live = function(update)
    return at(update, "string", "_meta", "terminal_output_delta", "data")
      or at(update, "string", "_meta", "terminal_output", "data")
      or ""
  end,
  outcome = function(update)
    local exit = at(update, "table", "_meta", "terminal_exit") or update.rawOutput
    return { code = math.tointeger(at(exit, "number", "exit_code")) }
  end,
}

---@param entries any those of a plan
---@return { text: string, status?: string }[]
function calls.plan(entries)
  return tables.map(type(entries) == "table" and entries or {}, function(entry)
    local words = at(entry, "string", "content")
    return words and { text = words, status = at(entry, "string", "status") }
  end)
end

return calls
