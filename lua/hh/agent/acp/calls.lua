-- Reads an agent's tool calls. All of it comes from the sandbox, so any field may be missing or of the wrong type.
local tables = require("hh.util.tables")

local at = tables.typed

local MOST_DIFFS = 1024 -- whose paths are noted; the room refuses a call with far fewer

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

---One tool call, as far as it is known.
---@class hh.AcpCall: hh.ToolCall
---@field title? string
---@field output string what has been shown of it live, for agents that repeat it all in each update
---@field begun? boolean an update has called it in progress
---@field shown? boolean
---@field allowed? boolean nil until it has asked

local calls = {}

---Takes in the fields of a `tool_call`, of an update to one, or of a request for permission.
---@param call hh.AcpCall
---@param fields table
function calls.absorb(call, fields)
  call.title = call.title or at(fields, "string", "title")
  call.kind = call.kind ~= "other" and call.kind or KINDS[fields.kind] or "other"
  call.arguments = tables.merge(call.arguments, at(fields, "table", "rawInput"))
  call.command = call.kind == "execute" and at(call.arguments, "string", "command") or nil
  local paths = tables.map(at(fields, "table", "locations") or {}, function(location)
    return at(location, "string", "path")
  end)
  call.paths = call.kind ~= "execute" and paths[1] and paths or call.paths
  local diffs = tables.filter(at(fields, "table", "content") or {}, function(item)
    return at(item, "string", "type") == "diff"
  end)
  if not diffs[1] or call.allowed ~= nil then
    return
  end
  call.paths = call.paths or {}
  for _, diff in ipairs(tables.head(diffs, MOST_DIFFS)) do
    local path = at(diff, "string", "path")
    if path and not tables.find(call.paths, path) then
      table.insert(call.paths, path)
    end
  end
  -- One diff cannot stand for several, so such a call is shown by its arguments.
  local only = not diffs[2] and diffs[1] or nil
  call.before, call.after = only and (at(only, "string", "oldText") or ""), at(only, "string", "newText")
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

---@param entries any those of a plan
---@return { text: string, status?: string }[]
function calls.plan(entries)
  return tables.map(type(entries) == "table" and entries or {}, function(entry)
    local words = at(entry, "string", "content")
    return words and { text = words, status = at(entry, "string", "status") }
  end)
end

return calls
