-- A unified diff as coloured rows. Nothing is left out, and whatever would be invisible is spelled out.
local patch = require("hh.util.patch")
local words = require("hh.ui.draw.words")

local LOOKS = { title = "strong", hunk = "hunk", added = "added", removed = "removed", same = "text" }

local diff = {}

---A row that carries a line on has a mark in the place of a sign, so that it cannot pass for a line.
---@param line hh.PatchLine
---@param width integer
---@return hh.ui.Pieces[] rows
function diff.line(line, width)
  local rows = {}
  for index, part in ipairs(words.chop((words.visible(line.text):gsub("\t", "    ")), width - 1)) do
    rows[index] = { { index > 1 and "↪" or "", "muted" }, { part, LOOKS[line.kind] or "muted" } }
  end
  return rows
end

---@param bytes string
---@param width integer
---@return hh.ui.Pieces[] rows
function diff.rows(bytes, width)
  local rows = {}
  for _, line in ipairs(patch.lines(patch.parse(bytes))) do
    rows[#rows + 1] = line.kind == "title" and rows[1] and {} or nil
    local own = diff.line(line, width)
    table.move(own, 1, #own, #rows + 1, rows)
  end
  return rows
end

return diff
