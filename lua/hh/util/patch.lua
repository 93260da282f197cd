-- Reads a unified diff into files and numbered lines. Every line is kept, and one is taken for a file's
-- header only where it cannot be a removed `-- ` or an added `++ `.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local KINDS = { ["+"] = "added", ["-"] = "removed", [" "] = "same" }

---@class hh.PatchLine
---@field kind "title"|"header"|"hunk"|"added"|"removed"|"same"|"other"
---@field text string with its sign
---@field number? integer in the new file; for a removed line, minus that in the old one
---@field hunk? integer where its hunk starts in the old file

---@class hh.PatchFile
---@field name? string unless git had to quote it
---@field lines hh.PatchLine[]

local patch = {}

---@param lines string[]
---@param at integer
---@return boolean
local function starts_header(lines, at)
  return lines[at + 2] ~= nil
    and lines[at]:sub(1, 4) .. lines[at + 1]:sub(1, 4) .. lines[at + 2]:sub(1, 2) == "--- +++ @@"
end

---@param bytes string
---@return hh.PatchFile[]
function patch.parse(bytes)
  local lines, files = text.matches(bytes:gsub("\n$", ""), "[^\n]*"), {}
  local file, hunk, old, new, header_end ---@type hh.PatchFile, integer?, integer, integer, integer?
  local old_left, new_left, has_hunks = 0, 0, false
  for index, raw in ipairs(bytes ~= "" and lines or {}) do
    local line = { kind = KINDS[raw:sub(1, 1)] or "other", text = raw }
    local is_title = raw:find("^diff ")
    local is_header = old_left <= 0 and new_left <= 0 and starts_header(lines, index)
    if not file or is_title or is_header and has_hunks then
      file = { name = raw:match("^diff %-%-git a/(.*) b/%1$"), lines = {} }
      hunk, old_left, new_left, has_hunks = nil, 0, 0, false
      table.insert(files, file)
    end
    header_end = is_header and index + 1 or header_end
    if is_title or index <= (header_end or 0) then
      line.kind = is_title and "title" or "header"
    elseif raw:find("^@@") then
      local from, from_count, to, to_count = raw:match("^@@ %-(%d+),?(%d*) %+(%d+),?(%d*) @@")
      hunk, has_hunks = math.tointeger(tonumber(from)), true
      old, new = hunk or 0, math.tointeger(tonumber(to)) or 0
      -- A hunk that gives no counts lasts until the next title.
      old_left, new_left = hunk and (tonumber(from_count) or 1) or math.huge, tonumber(to_count) or 1
      line.kind = "hunk"
    elseif line.kind ~= "other" and hunk then
      line.number = line.kind == "removed" and -old or new
      local in_old, in_new = line.kind == "added" and 0 or 1, line.kind == "removed" and 0 or 1
      old, old_left, new, new_left = old + in_old, old_left - in_old, new + in_new, new_left - in_new
    end
    line.hunk = hunk
    table.insert(file.lines, line)
  end
  return files
end

---Finds a line again in a later diff, in which others may have come or gone above it.
---@param lines hh.PatchLine[]
---@param number integer that it had
---@param quote string its start
---@return hh.PatchLine? nearest that reads the same
function patch.locate(lines, number, quote)
  local nearest
  for _, line in ipairs(lines) do
    local is_alike = line.number and patch.quote(line) == quote
    if is_alike and not (nearest and math.abs(nearest.number - number) <= math.abs(line.number - number)) then
      nearest = line
    end
  end
  return nearest
end

---@param line hh.PatchLine
---@return string start its first 200 characters
function patch.quote(line)
  local cut = utf8.len(line.text) and utf8.offset(line.text, 201)
  return cut and line.text:sub(1, cut - 1) or line.text
end

---@param files hh.PatchFile[]
---@return hh.PatchLine[]
function patch.lines(files)
  local all = {}
  for _, lines in ipairs(tables.pluck(files, "lines")) do
    table.move(lines, 1, #lines, #all + 1, all)
  end
  return all
end

return patch
