-- Where one viewer has the line between the shell and the chat. Until they move it, an agent's task may
-- borrow columns from an idle shell. That crops the pane, and never resizes the shell.
local layout = require("hh.ui.panes.layout")
local term = require("hh.core.term")

local STEP_COLS, STEP_ROWS = 4, 1
local AGENT_COLS, SHELL_COLS = 100, 80 -- what the chat would like, and what a shell that uses them keeps

---@class hh.ui.Divider: hh.ui.Split
---@field private session hh.ui.Session
---@field private held? boolean by the mouse
---@field private widened? { layout: hh.ui.Layout, from: hh.ui.Layout, shell: hh.Terminal, outputs: integer }
local Divider = {}
Divider.__index = Divider

---@param session hh.ui.Session
---@return hh.ui.Divider
function Divider.new(session)
  return setmetatable({ session = session }, Divider)
end

---@return hh.ui.Layout the one to draw
function Divider:layout()
  return self.widened and self.widened.layout or self.session.layout
end

---@private
---@param size integer the chat's columns if it stands beside the shell, else its rows
function Divider:set_size(size)
  self[self.session.layout.wide and "cols" or "rows"], self.widened = size, nil
  self.session:arrange()
end

---@param step 1|-1 gives the chat more, or less
function Divider:move(step)
  local now = self:layout()
  if not self.session.zoom then
    self:set_size(now.wide and now.chat.cols + step * STEP_COLS or now.chat.rows + step * STEP_ROWS)
  end
end

---The line moves when the button is let go, so that the shell is resized once.
---@param released boolean
---@param button integer
---@param row integer
---@param col integer
---@return boolean taken
function Divider:mouse(released, button, row, col)
  local session, now = self.session, self:layout()
  local distance = now.wide and now.chat.col - 1 - col or now.chat.row - 1 - row
  if self.held and released then
    self.held = false
    if distance ~= 0 then
      self:set_size(distance + (now.wide and now.chat.cols or now.chat.rows))
    end
    return true
  elseif button == 0 and not released then
    self.held = distance == 0 and not session.zoom and session.pane.area ~= nil
  end
  return self.held == true
end

---Gives the chat the columns that an idle shell does not use, when an agent begins a task.
function Divider:widen_chat()
  local session, shell = self.session, self.session.pane.shell
  local now, modes = session.layout, shell.screen:modes()
  if not (now and now.wide) or self.cols or session.driving or modes.busy or modes.alternate then
    return
  end
  local rows, cols = session.canvas:size()
  local used = 0
  for line in shell.screen:text():gmatch("[^\n]+") do
    used = math.max(used, term.width(line) + 2) -- with a prompt's space and cursor
  end
  local chat = math.min(cols - 1 - math.min(used, SHELL_COLS), AGENT_COLS, cols * 5 // 8)
  if chat > now.chat.cols then
    local wider = layout.arrange(rows, cols, nil, nil, { cols = chat })
    self.widened = { layout = wider, from = now, shell = shell, outputs = shell.outputs }
  end
end

---Gives the shell its columns back once it is in use.
---@return boolean changed
function Divider:restore()
  local widened, session = self.widened, self.session
  local shell = session.pane.shell
  local is_used = widened and (session.driving or widened.shell ~= shell or widened.outputs ~= shell.outputs)
  if is_used or widened and widened.from ~= session.layout then
    self.widened = nil
  end
  return widened ~= self.widened
end

return Divider
