-- Where the panes go. A wide window has the chat beside the shell, a narrow one below it. Each pane
-- has a title in the row above it, and the last row is the status line.
local SIDE_BY_SIDE = 124 -- columns: the least that leave the shell its 80
local LEAST_COLS, LEAST_ROWS = 24, 2 -- of a pane, wherever the divider is put

---@class hh.ui.Split
---@field cols? integer of the chat, beside the shell
---@field rows? integer of the chat, below it

---@class hh.ui.Area
---@field row integer
---@field col integer
---@field rows integer
---@field cols integer

---@class hh.ui.Layout
---@field shell hh.ui.Area its size holds even while the chat is zoomed over it
---@field chat hh.ui.Area with the input line
---@field wide? boolean

local layout = {}

---@param row integer
---@param col integer
---@param rows integer
---@param cols integer
---@return hh.ui.Area
function layout.area(row, col, rows, cols)
  return { row = row, col = col, rows = math.max(rows, 1), cols = math.max(cols, 2) }
end
local area = layout.area

---@param rows integer
---@param cols integer
---@param zoom? "shell"|"chat"
---@param idle_rows? integer all that the shell's pane needs while there is no shell
---@param split? hh.ui.Split
---@return hh.ui.Layout
function layout.arrange(rows, cols, zoom, idle_rows, split)
  split = split or {}
  if zoom == "shell" then
    return { shell = area(2, 1, rows - 2, cols), chat = area(rows, 1, 1, cols) }
  elseif zoom == "chat" then
    return { shell = layout.arrange(rows, cols, nil, nil, split).shell, chat = area(2, 1, rows - 2, cols) }
  elseif cols >= SIDE_BY_SIDE then
    local side = split.cols or math.min(cols * 3 // 8, cols - 81, 80)
    side = math.max(math.min(side, cols - 1 - LEAST_COLS), LEAST_COLS)
    return {
      shell = area(2, 1, rows - 2, cols - side - 1),
      chat = area(2, cols - side + 1, rows - 2, side),
      wide = true,
    }
  end
  local high = split.rows and math.max(rows - 3 - math.max(split.rows, LEAST_ROWS), LEAST_ROWS) or (rows - 3) * 5 // 8
  local shell = area(2, 1, math.min(high, idle_rows or rows), cols)
  return { shell = shell, chat = area(shell.rows + 3, 1, rows - shell.rows - 3, cols) }
end

return layout
