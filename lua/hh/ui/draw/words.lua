-- Fits text into columns.
local spell_out = require("hh.util.text").visible
local tables = require("hh.util.tables")
local term = require("hh.core.term")

---Pieces of text, each with its style.
---@alias hh.ui.Spans { [1]: string, [2]: integer }[]

---Pieces of text, each with the name of its look in the theme, if it has one of its own.
---@alias hh.ui.Pieces { [1]: string, [2]: string? }[]

local words = {}

---@param line string
---@param width integer at least 2
---@param add fun(indent: string, piece: string, at: integer) gets each row, and where in the line it starts
---@param hanging? integer the columns by which later rows are indented
local function wrap_line(line, width, add, hanging)
  -- Later rows hang under a table's second column, or after a bullet or the indentation.
  local start = term.fit(line, (width - 2) // 2)
  local lead = start:match("^ *[^ ].-  +%f[^ \0]") or start:match("^ *[$*-] ") or start:match("^ *")
  local hang = (" "):rep(math.min(hanging or term.width(lead), (width - 2) // 2))
  local at, indent = 1, "" ---@type integer?, string
  repeat
    local piece = term.fit(line, width - #indent, at)
    local after = at + #piece
    if after <= #line and line:byte(after) ~= 32 then
      local head = piece:match("^(.*[^ ]) ")
      -- A word too long for any row starts where it stands.
      local word = head and term.fit(line, width + 1, line:find("[^ ]", at + #head)):match("^[^ ]*")
      piece = word and term.width(word) <= width - #hang and head or piece
    end
    add(indent, piece, at --[[@as integer]])
    at, indent = line:find("[^ ]", at + #piece), hang
  until not at
end

---Breaks at spaces where it can, and keeps each line's indentation.
---@param text string
---@param width integer
---@return string[] rows
function words.wrap(text, width)
  local rows = {}
  for line in text:gsub("\t", "    "):gmatch("[^\n]*") do
    wrap_line(line, math.max(width, 2), function(indent, piece)
      rows[#rows + 1] = indent .. piece
    end)
  end
  return rows
end

---Wraps one line that has several looks.
---@param pieces hh.ui.Pieces
---@param width integer
---@param rows hh.ui.Pieces[] to add to
---@param hanging? integer the columns by which later rows are indented
function words.wrap_pieces(pieces, width, rows, hanging)
  local line = table.concat(tables.pluck(pieces, 1))
  local index, passed = 1, 0 -- bytes before that piece
  wrap_line(line, math.max(width, 2), function(indent, part, at)
    local row, last = { { indent } }, at + #part - 1
    while at <= last do
      local stop = math.min(passed + #pieces[index][1], last)
      if stop < at then
        index, passed = index + 1, stop
      else
        row[#row + 1], at = { line:sub(at, stop), pieces[index][2] }, stop + 1
      end
    end
    rows[#rows + 1] = row
  end, hanging)
end

---Breaks a line at the edge and nowhere else, for text in which every space counts.
---@param line string
---@param width integer
---@return string[] rows
function words.chop(line, width)
  local rows, at = {}, 1
  repeat
    local part = term.fit(line, math.max(width, 2), at)
    rows[#rows + 1], at = part, at + math.max(#part, 1)
  until at > #line
  return rows
end

---@param pieces hh.ui.Pieces
---@param theme hh.ui.Theme
---@return hh.ui.Spans
function words.styled(pieces, theme)
  return tables.map(pieces, function(piece)
    return { piece[1], theme[piece[2]] or theme.text }
  end)
end

---@param text string
---@param width integer
---@return string text ending in "…" if it had to be cut
function words.cut(text, width)
  return #term.fit(text, width) == #text and text or term.fit(text, width - 1) .. "…"
end

---Spells out each character that is invisible, or takes no column of its own.
---@param bytes string
---@return string
function words.visible(bytes)
  return spell_out(bytes, function(character)
    return term.width(character) == 0
  end)
end

---@param spans hh.ui.Spans
---@return integer columns
function words.width(spans)
  local width = 0
  for _, span in ipairs(spans) do
    width = width + term.width(span[1])
  end
  return width
end

---@param canvas hh.core.Screen
---@param row integer
---@param col integer
---@param spans hh.ui.Spans
---@param limit integer columns
---@return integer col the one after the text
function words.put(canvas, row, col, spans, limit)
  local stop = col + limit
  for _, span in ipairs(spans) do
    col = canvas:put(row, col, span[1], span[2], stop - col)
  end
  return col
end

return words
