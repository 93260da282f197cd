-- Turns a line of Goose's stream-json into calls on a report. The line comes from the sandbox, so
-- any field may be missing or of the wrong type.
local json = require("hh.util.json")
local own_words = require("harness.goose.own_words")
local summarize = require("hh.harness").summarize
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

---What the lines so far say about how the task went.
---@class hh.GooseOutcome
---@field events? boolean any at all
---@field complete? boolean
---@field turn_limit? boolean
---@field problem? string

---@param seen hh.GooseOutcome
---@param words string?
local function complain(seen, words)
  seen.problem = "Goose says: " .. text.brief(words or "an error", 500)
end

---@param item table
---@param report hh.Report
local function tool_request(item, report)
  local name = at(item, "string", "toolCall", "value", "name")
  if not name then
    return report:tool("unknown", "(a malformed tool call)", at(item, "string", "toolCall", "error"))
  end
  name = name:gsub("^%w+__", "")
  local arguments = at(item, "table", "toolCall", "value", "arguments") or {}
  local command = name == "shell" and at(arguments, "string", "command") or nil
  local paths = { at(arguments, "string", "path") }
  local summary, detail = summarize({ tool = name, command = command, paths = paths, arguments = arguments })
  report:tool(name, summary, detail, { call = at(item, "string", "id"), arguments = arguments })
end

---@param item table
---@param report hh.Report
local function tool_response(item, report)
  local value = at(item, "table", "toolResult", "value")
  local shell = at(value, "table", "structuredContent")
  local parts = { at(item, "string", "toolResult", "error") }
  local code = math.tointeger(at(shell, "number", "exit_code"))
  if code then
    for _, stream in ipairs({ "stdout", "stderr" }) do
      parts[#parts + 1] = (at(shell, "string", stream) or ""):match("^.*[^\n]")
    end
  else
    for _, content in ipairs(at(value, "table", "content") or {}) do
      parts[#parts + 1] = at(content, "string", "text")
    end
  end
  report:result(table.concat(parts, "\n"), {
    call = at(item, "string", "id"),
    code = code,
    failed = not value or value.isError == true or (code or 0) ~= 0,
    label = at(shell, "boolean", "timed_out") and "timed out" or nil,
  })
end

---Goose's own messages lack `metadata.inference`.
---@param words string
---@param report hh.Report
---@param seen hh.GooseOutcome
local function own_message(words, report, seen)
  local kind = own_words(words)
  if kind == "limit" then
    seen.turn_limit = true
  elseif kind then
    complain(seen, words)
  else
    report:text(words)
  end
end

---@param message table
---@param report hh.Report
---@param seen hh.GooseOutcome
local function render_message(message, report, seen)
  for _, item in ipairs(at(message, "table", "content") or {}) do
    local kind = at(item, "string", "type")
    if kind == "text" and message.role == "assistant" and at(message, "table", "metadata", "inference") then
      seen.problem = nil
      report:text(at(item, "string", "text") or "")
    elseif kind == "text" and message.role == "assistant" then
      own_message(at(item, "string", "text") or "", report, seen)
    elseif kind == "thinking" or kind == "reasoning" then
      report:thinking(at(item, "string", "thinking") or at(item, "string", "text") or "")
    elseif kind == "toolRequest" then
      tool_request(item, report)
    elseif kind == "toolResponse" then
      tool_response(item, report)
    elseif kind == "systemNotification" and at(item, "string", "msg") then
      report:note(item.msg)
    elseif kind == "error" then
      complain(seen, at(item, "string", "message"))
    end
  end
end

---@param line string
---@param report hh.Report
---@param seen hh.GooseOutcome updated
return function(line, report, seen)
  local event = json.decode(line)
  local kind = at(event, "string", "type")
  seen.events = seen.events or kind ~= nil
  if kind == "message" then
    render_message(at(event, "table", "message") or {}, report, seen)
  elseif kind == "complete" then
    seen.complete = true
  elseif kind == "error" then
    complain(seen, at(event, "string", "error"))
  end
end
