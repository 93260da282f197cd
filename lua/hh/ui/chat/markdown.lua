-- An agent's prose as rows: Markdown's code, lists, headings and emphasis. Only markers are taken out, and only
-- whole pairs of them, so half a message, a glob or a name with underscores reads as it was written.
local term = require("hh.core.term")
local words = require("hh.ui.draw.words")

local LOOKS = { ["*"] = "emphasis", ["_"] = "emphasis", ["**"] = "strong", ["***"] = "strong" }

local markdown = {}

---Where the marker that pairs with one before `from` starts.
---@param line string
---@param marker string
---@param from integer
---@return integer?
local function closer(line, marker, from)
  local is_code = marker:byte() == 96
  for at, run, after in line:gmatch("()(%" .. marker:sub(1, 1) .. "+)()", from) do
    local ends_word = line:find("^[^%s/]", at - 1) and not line:find("^[%w/]", after) and not line:find("^%.%w", after)
    if run == marker and (is_code or ends_word) then
      return at --[[@as integer]]
    end
  end
end

---@param line string
---@param look string? the theme's name for what has no marker
---@param pieces hh.ui.Pieces to add to
local function inline(line, look, pieces)
  local done, unpaired = 1, {}
  local at = line:find("[`*_]")
  while at do
    local marker = line:match("^%" .. line:sub(at, at) .. "+", at)
    local after, is_code = at + #marker, marker:byte() == 96
    local starts_word = (at == 1 or line:find("^[%s(%[\"']", at - 1)) and line:find("^[^%s./]", after)
    local stop
    if (is_code or LOOKS[marker] and starts_word) and not unpaired[marker] then
      stop = closer(line, marker, after)
      unpaired[marker] = not stop
    end
    if stop then
      table.insert(pieces, { line:sub(done, at - 1), look })
      if is_code then
        table.insert(pieces, { line:sub(after, stop - 1), "code" })
      else
        inline(line:sub(after, stop - 1), LOOKS[marker], pieces)
      end
      done, after = stop + #marker, stop + #marker
    end
    at = line:find("[`*_]", after)
  end
  table.insert(pieces, { line:sub(done), look })
end

---@param line string outside a block of code
---@param width integer
---@param rows hh.ui.Pieces[] to add to
local function add_prose(line, width, rows)
  local indent, bullet, rest = line:match("^( *)([*+-] )(.*)")
  if not indent then
    indent, bullet, rest = line:match("^( *)(%d+[.)] )(.*)")
  end
  local lead = indent and indent .. (#bullet == 2 and "• " or bullet)
  local heading = line:match("^##?#?#?#?#? +(%S.*)")
  local pieces = { lead and { lead } }
  inline(rest or heading or line, heading and "strong", pieces)
  words.wrap_pieces(pieces, width, rows, lead and term.width(lead))
end

---@param line string
---@param fence string? that of the open block of code
---@return string? fence after this line
---@return boolean is_marker whether the line does no more than open or close one
local function follow(line, fence)
  local marker, rest = line:match("^ *(```+)([^`]*)$")
  if not marker then
    marker, rest = line:match("^ *(~~~+)([^~]*)$")
  end
  if marker and not fence then
    return marker, not rest:find("[^%w+#. -]") and not rest:find("%S +%S")
  elseif marker and fence and marker:sub(1, #fence) == fence and not rest:find("%S") then
    return nil, true
  end
  return fence, false
end

---@param text string
---@param fence? string that of a block of code which is open at its start
---@return string? fence that of the one which is open at its end
function markdown.fence_after(text, fence)
  for line in text:gmatch("[^\n]+") do
    fence = follow(line, fence)
  end
  return fence
end

---@param text string
---@param width integer
---@param fence? string that of a block of code which is open at its start
---@return hh.ui.Pieces[] rows at least one
function markdown.rows(text, width, fence)
  local rows = {}
  for line in text:gsub("\t", "    "):gmatch("[^\n]*") do
    local is_marker
    fence, is_marker = follow(line, fence)
    if fence and not is_marker then
      for _, part in ipairs(words.chop(line, width - 2)) do
        table.insert(rows, { { "▏ ", "border" }, { part, "code" } })
      end
    elseif not is_marker then
      add_prose(line, width, rows)
    end
  end
  return rows[1] and rows or { {} }
end

return markdown
