-- A unified diff as coloured rows. Nothing is left out, and whatever would be invisible is spelled out.
local words = require("hh.ui.draw.words")

local LOOKS = { ["+"] = "added", ["-"] = "removed", [" "] = "text" }

---@param patch string
---@param width integer
---@return hh.ui.Pieces[] rows
return function(patch, width)
  local rows, old, new = {}, 0, 0 -- lines that the hunk has still to show
  for line in words.visible(patch):gsub("\t", "    "):gsub("\n$", ""):gmatch("[^\n]*") do
    local sign = line:sub(1, 1)
    local look, old_count, new_count = LOOKS[sign], line:match("^@@ %-%d+,?(%d*) %+%d+,?(%d*) @@")
    if old_count then
      look, old, new = "hunk", tonumber(old_count) or 1, tonumber(new_count) or 1
    elseif line:find("^diff ") then
      look, old, new = "strong", 0, 0
      rows[#rows + 1] = rows[1] and {}
    elseif old <= 0 and new <= 0 and (line:find("^%-%-%- ") or line:find("^%+%+%+ ")) then
      look = "muted"
    elseif look then
      old, new = old - (sign ~= "+" and 1 or 0), new - (sign ~= "-" and 1 or 0)
    end
    -- A row that carries a line on has a mark in the place of a sign, so that it cannot pass for a line.
    for index, part in ipairs(words.chop(line, width - 1)) do
      rows[#rows + 1] = { { index > 1 and "↪" or "", "muted" }, { part, look or "muted" } }
    end
  end
  return rows
end
