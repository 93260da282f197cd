-- Draws a session on its canvas: all but the shell's own cells, which are the pane's.
local draw_status = require("hh.ui.draw.status")
local layout = require("hh.ui.panes.layout")
local question_rows = require("hh.ui.draw.question")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")
local words = require("hh.ui.draw.words")

local INPUT_ROWS, CHOICE_ROWS = 10, 4
local ROSTER_ROWS = 8
local HINT_COLS = 80 -- the least in which a title has room to name a key

local draw = {}

---A rule above an area, with a label at each end.
---@param session hh.ui.Session
---@param area hh.ui.Area
---@param left hh.ui.Spans
---@param right? hh.ui.Spans
local function title(session, area, left, right)
  local canvas, row, space = session.canvas, area.row - 1, { { " ", 0 } }
  canvas:put(row, area.col, ("─"):rep(area.cols), session.theme.border)
  local after = words.put(canvas, row, area.col + 1, left[1] and tables.join(space, left, space) or {}, area.cols - 1)
  local width = words.width(right or {})
  local col = area.col + area.cols - width - 3
  if width > 0 and col >= after then
    words.put(canvas, row, col, tables.join(space, right, space), width + 2)
  end
end

---What the shell's pane says while there is no shell.
---@param session hh.ui.Session
---@param width integer
---@return hh.ui.Spans[]
local function idle_rows(session, width)
  local frame, theme, rows = session.status, session.theme, {}
  local headline = "No sandbox is running."
  if frame.state == "starting" then
    return { { { ("Starting the %s sandbox…"):format(frame.backend), theme.muted } } }
  elseif frame.state == "error" then
    headline = frame.text or "The sandbox failed."
  end
  for index, row in ipairs(words.wrap(headline, math.min(width - 4, 72))) do
    rows[index] = { { row, frame.state == "error" and theme.error or theme.text } }
  end
  local who = session.owner and "Start one with " or session.room.owner .. " can start one with "
  return tables.join(rows, { { { who, theme.muted }, { "/sbx podman", theme.focus } } })
end

---Who has the keyboard of the terminal in view, or else whom the viewer follows.
---@param session hh.ui.Session
---@return hh.ui.Spans
local function typist_label(session)
  local theme, shell, following = session.theme, session.pane.shell, session.tabs.view.following
  local typist = shell.typist and shell.typist.member
  if typist and typist.name ~= session.name and not session.terminals.access:refusal(typist, "type", shell) then
    return { { typist.name, session.roster:style(typist.name, theme) }, { " is driving", theme.muted } }
  elseif session.driving then
    return { { "you have the keyboard", theme.driver } }
  end
  return { following and { "following " .. following, theme.muted } }
end

---@param session hh.ui.Session
---@param area hh.ui.Area
---@param idle? hh.ui.Spans[]
local function draw_shell(session, area, idle)
  local theme, shell = session.theme, session.pane.shell
  local left =
    { { shell.account == "root" and "root shell" or "shell", session.driving and theme.driving or theme.muted } }
  if idle then
    for index = 1, math.min(#idle, area.rows) do
      local col = area.col + math.max(area.cols - words.width(idle[index]), 0) // 2
      words.put(session.canvas, area.row + math.max(area.rows - #idle, 0) // 2 + index - 1, col, idle[index], area.cols)
    end
    return title(session, area, left)
  end
  local right, back = nil, session.pane:distance()
  if back > 0 then
    right = { { ("↑ %s back"):format(text.count(back, "line")), theme.warn } }
    right[2] = area.cols >= HINT_COLS and { (" · %s searches"):format(session:key("copy_shell")), theme.muted } or nil
  elseif shell.rows ~= area.rows or shell.cols ~= area.cols then
    local cropped = shell.rows > area.rows or shell.cols > area.cols
    right = { { ("%s%d×%d"):format(cropped and "part of " or "", shell.cols, shell.rows), theme.muted } }
    local pans = shell.cols > area.cols and area.cols >= HINT_COLS and not session.driving
    right[2] = pans and { (" · %s pans"):format(session:key("pan_right")), theme.muted } or nil
  end
  local who, dot = typist_label(session), { { " · ", theme.border } }
  if not session.tabs:shown() then
    return title(session, area, tables.join(left, who[1] and dot or {}, who), right)
  end
  local is_cut = shell.cols > area.cols and not session.driving
  local pans = is_cut and area.cols >= HINT_COLS and { dot[1], { session:key("pan_right") .. " pans", theme.muted } }
  right = back > 0 and right or who[1] and tables.join(who, pans or {}) or right or {}
  title(session, area, {}, right)
  session.tabs:draw(session, area.row - 1, area.col + 1, area.cols - words.width(right) - 5)
end

---@param session hh.ui.Session
---@param area hh.ui.Area the chat's, whose last rows it takes
---@return integer rows
---@return integer row of the cursor
---@return integer col
local function draw_input(session, area)
  local canvas, theme, prompt = session.canvas, session.theme, session.prompt
  local rows, row, col = session.editor:rows(area.cols - 4, math.max(math.min(INPUT_ROWS, area.rows - 2), 1))
  local style = session.driving and theme.muted or theme.text
  if prompt.focused and prompt.open[1].secret then
    local count = math.min(term.width(prompt.secret.before .. prompt.secret.after), area.cols - 5)
    rows, row, col = { ("•"):rep(count) }, 1, count + 1
  elseif session.editor:empty() and not prompt.focused then
    style = theme.border
    rows[1] = session.driving and session:key("drive") .. " returns to the chat" or "Say something, or / for a command"
  end
  local top = area.row + area.rows - #rows
  canvas:fill(top, area.col, #rows, area.cols)
  canvas:put(top, area.col + 1, "›", session.driving and not prompt.focused and theme.border or theme.focus)
  for index, piece in ipairs(rows) do
    canvas:put(top + index - 1, area.col + 3, piece, style, area.cols - 3)
  end
  return #rows, top + row - 1, area.col + 2 + col
end

---Puts the roster at the top of a wide window's chat column.
---@param session hh.ui.Session
---@param area hh.ui.Area
---@return hh.ui.Area rest
local function draw_side(session, area)
  local canvas, theme = session.canvas, session.theme
  local rows = session.roster:list(theme, math.max(math.min(ROSTER_ROWS, area.rows // 4), 1))
  title(session, area, { { ("%d here"):format(#session.roster.members), theme.muted } })
  for index, spans in ipairs(rows) do
    words.put(canvas, area.row + index - 1, area.col + 1, spans, area.cols - 2)
  end
  for row = area.row - 1, area.row + area.rows - 1 do
    canvas:put(row, area.col - 1, "│", theme.border)
  end
  canvas:put(area.row - 1, area.col - 1, "┬", theme.border)
  canvas:put(area.row + #rows, area.col - 1, "├", theme.border)
  return layout.area(area.row + #rows + 1, area.col, area.rows - #rows - 1, area.cols)
end

---@param session hh.ui.Session
---@param area hh.ui.Area
---@param with_roster boolean
local function chat_title(session, area, with_roster)
  local theme = session.theme
  local left = { { "chat", session.driving and theme.muted or theme.focus } }
  if session.chat.offset > 0 then
    left[2] = { (" ↑ %s back"):format(text.count(session.chat.offset, "line")), theme.warn }
  end
  title(session, area, left, with_roster and session.roster:row(theme, area.cols - words.width(left) - 7) or nil)
end

---The rows that stand just above the input line: a question, or the choices of a completion.
---@param session hh.ui.Session
---@param width integer
---@return hh.ui.Spans[]
---@return integer? style of their background
local function band(session, width)
  if session.prompt.open[1] or not session.choices then
    return question_rows(session, width), session.theme.question
  end
  local wrapped, rows = words.wrap(table.concat(session.choices, " "), width - 2), {}
  for index = 1, math.min(#wrapped, CHOICE_ROWS) do
    rows[index] = { { " " .. wrapped[index], session.theme.bar } }
  end
  return rows, session.theme.bar
end

---Draws what lies under or beside the shell's pane, and places that.
---@param session hh.ui.Session
function draw.under(session)
  local canvas, zoom = session.canvas, session.zoom
  local rows, cols = canvas:size()
  canvas:fill(1, 1, rows, cols)
  draw_status(session)
  session.pane.area, session.input_area = nil, layout.area(rows - 1, 1, 1, cols)
  if session.overlay then
    local area = layout.area(2, 1, rows - 2, cols)
    local position, theme = session.overlay:draw(session, area), session.theme
    return title(session, area, { { session.overlay.title, theme.focus } }, { { position, theme.muted } })
  end
  local idle = session.status.state ~= "ready" and idle_rows(session, session.layout.shell.cols) or nil
  local places = idle and layout.arrange(rows, cols, zoom, math.max(#idle + 2, 4), session.divider)
    or session.divider:layout()
  if zoom ~= "chat" then
    draw_shell(session, places.shell, idle)
    session.pane.area = not idle and places.shell or nil
  end
  session.input_area = places.wide and draw_side(session, places.chat) or places.chat
end

---Draws the chat, the input line and the band above it, which may reach over the shell's pane.
---@param session hh.ui.Session
---@return integer? row of the input line's cursor
---@return integer? col
function draw.over(session)
  local canvas, area = session.canvas, session.input_area
  local chat_shown = not session.overlay and session.zoom ~= "shell"
  local taken, row, col = session.overlay and 0 or 1, nil, nil
  -- Over a zoomed shell, the input line stands in for the status line while it holds anything.
  if chat_shown or session.prompt.focused or not (session.overlay or session.driving or session.editor:empty()) then
    taken, row, col = draw_input(session, area)
  end
  local caret = not session.prompt.focused and tables.at(session.overlay, "caret")
  if caret then
    row, col = caret[1], caret[2]
  end
  local rows, style = band(session, area.cols)
  local free = area.rows - taken - #rows
  if chat_shown then
    if free > 0 then
      session.chat:draw(session, layout.area(area.row, area.col, free, area.cols))
    end
    chat_title(session, area, not session.layout.wide)
  end
  local top = session.zoom == "shell" and session.driving and 1 or math.max(area.row + free, 1)
  session.prompt.area = session.prompt.open[1] and layout.area(top, area.col, #rows, area.cols)
  canvas:fill(top, area.col, #rows, area.cols, style)
  for index, spans in ipairs(rows) do
    words.put(canvas, top + index - 1, area.col, spans, area.cols)
  end
  return row, col
end

---The bytes that show the chat as plain text, wrapped by the terminal itself and with mouse reports
---off, so that a long line can be selected and copied whole.
---@param session hh.ui.Session
---@return string
function draw.plain(session)
  local rows, cols = session.canvas:size()
  local lines = table.concat(session.chat:plain(rows - 2, cols), "\n")
  local hint = term.fit(" Select with the mouse; any key returns. ", cols - 1)
  local body = throttle.clean(lines):gsub("\n", "\r\n")
  return ("\27[?1000l\27[m\27[H\27[2J%s\27[%d;1H\27[7m%s\27[m"):format(body, rows, hint)
end

return draw
