-- A tool call in a few words.
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")

local at = tables.typed

---@param call hh.ToolCall
---@return string summary one line for chat
---@return string? detail for the log
return function(call)
  local arguments = call.arguments or {}
  local _, encoded = pcall(frame.encode, arguments)
  local subject = (call.paths or {})[1] or at(arguments, "string", "url") or at(arguments, "string", "query")
  if call.command then
    return "$ " .. call.command
  elseif subject then
    return call.tool .. " " .. subject, encoded
  end
  return call.tool .. " " .. (next(arguments) and encoded or "")
end
