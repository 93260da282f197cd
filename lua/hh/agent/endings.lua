-- Finds the edits that would spoil a file's line endings or its encoding. Agents' tools take every file for UTF-8,
-- and most write a model's line breaks as they come.
local text = require("hh.util.text")

local FILE_BYTES, MOST_PATHS = 16 * 1024 * 1024, 256
local MARK = "\u{feff}"
local BY_COMMAND = "Change it with a command that keeps its other bytes"

local endings = {}

---@param content string
---@return boolean crlf
---@return boolean lf whether it has a line that ends so
local function kinds(content)
  return content:find("\r\n", 1, true) ~= nil, content:find("^\n") ~= nil or content:find("[^\r]\n") ~= nil
end

---@param call hh.ToolCall
---@param content string the file's
---@return string? objection
local function judge(call, content)
  if not utf8.len(content) or content:find("\0", 1, true) then
    return "is not UTF-8, and this tool would change its encoding. " .. BY_COMMAND
  end
  local crlf, lf = kinds(content)
  if call.adapts then
    return crlf and lf and "mixes CRLF and LF, and this tool would change other lines' endings. " .. BY_COMMAND or nil
  elseif not call.after then
    return crlf and "has CRLF line endings, which this tool would not keep. " .. BY_COMMAND or nil
  end
  local adds_crlf, adds_lf = kinds(call.after)
  if crlf and not lf and (adds_lf or select(2, kinds(call.before or ""))) then
    return "has CRLF line endings. Make the call again, with \\r\\n for each line break in the old and the new text"
  elseif lf and not crlf and adds_crlf then
    return "has LF line endings. Make the call again, with no \\r"
  elseif not call.before and content:sub(1, #MARK) == MARK and call.after:sub(1, #MARK) ~= MARK then
    return "starts with a byte order mark. Edit a part of it, or start the new text with U+FEFF"
  end
end

---@param call hh.ToolCall
---@param read fun(path: string, limit: integer): string?, string?
---@return string? objection for the model, with what to do instead
function endings.objection(call, read)
  for index, path in ipairs(call.kind == "edit" and call.paths or {}) do
    if index > MOST_PATHS then
      return nil -- the room refuses such a call
    end
    local content, problem = read(path, FILE_BYTES)
    local objection = content and judge(call, content)
      or tostring(problem):find(" is larger than ", 1, true)
        and ("is over %s, so its encoding is not known. %s"):format(text.size(FILE_BYTES), BY_COMMAND)
    if objection then
      return text.brief(path, 200) .. " " .. objection
    end
  end
end

return endings
