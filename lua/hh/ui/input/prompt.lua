-- Questions to the viewer, one at a time. A question takes the keyboard only when the viewer is not
-- using it, so that a key meant for something else cannot answer it.
local Editor = require("hh.ui.input.editor")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local QUIET_SECONDS = 1
local STEPS = { older = { rows = -1 }, newer = { rows = 1 }, page_up = { pages = -1 }, page_down = { pages = 1 } }

---@class hh.ui.Question
---@field id? integer|string
---@field text string
---@field diff? string shown under the text
---@field view? { width: integer, rows: hh.ui.Spans[], top: integer, height?: integer } as drawn; a height if it scrolls
---@field secret? boolean
---@field choices { [1]: string, [2]: string }[] keys and what they mean
---@field answer fun(key: string, text?: string) gets "y", "n" or another of the choices

---@class hh.ui.Prompt
---@field open hh.ui.Question[]
---@field focused boolean plain keys go to the first question
---@field secret hh.ui.Editor
---@field area? hh.ui.Area of the band, as last drawn
---@field private session hh.ui.Session
---@field private waiter? hh.Fiber
local Prompt = {}
Prompt.__index = Prompt

---@param session hh.ui.Session
---@return hh.ui.Prompt
function Prompt.new(session)
  return setmetatable({ session = session, open = {}, focused = false, secret = Editor.new() }, Prompt)
end

---Call it after every key. It takes the keyboard once the viewer has left it alone for a moment.
function Prompt:await_quiet()
  local session, question = self.session, self.open[1]
  if self.waiter then
    self.waiter:cancel()
    self.waiter = nil
  end
  if not question or self.focused or session.driving or session.overlay or not session.editor:empty() then
    return
  end
  -- A secret needs Enter, and waiting would let its first letters into the chat line.
  self.focused = question.secret == true
  self.waiter = session.scope:spawn(function()
    fiber.sleep(session.typed_at + QUIET_SECONDS - fiber.now())
    self.focused = true
    session:changed()
  end)
end

---@param question hh.ui.Question
---@param expected? boolean the viewer's last key caused it
function Prompt:add(question, expected)
  if expected and not (self.focused and self.open[1].secret) then
    table.insert(self.open, 1, question)
    self.focused = true
  else
    table.insert(self.open, question)
  end
  self:await_quiet()
end

---@private
---@return hh.ui.Question
function Prompt:shift()
  local question = table.remove(self.open, 1)
  self.focused, self.secret = false, Editor.new()
  self.session.typed_at = fiber.now() -- a key meant for this one must not answer the next
  self:await_quiet()
  return question
end

---The question was answered elsewhere, or ran out.
---@param id integer|string
function Prompt:withdraw(id)
  for index, question in ipairs(self.open) do
    -- A half-typed secret keeps its prompt, or the rest of it would go to the chat.
    if question.id == id and index > 1 then
      table.remove(self.open, index)
    elseif question.id == id and self.secret:empty() then
      self:shift()
    end
  end
end

---Scrolls the question, if it is too long for the window.
---@param rows? integer forward, or back if negative
---@param pages? integer likewise
---@return boolean scrolled
function Prompt:scroll(rows, pages)
  local view = self.open[1] and self.open[1].view
  if not (view and view.height) then
    return false
  end
  view.top = view.top + (rows or 0) + (pages or 0) * view.height
  return true
end

---@param key string "y", "n" or another of the choices
function Prompt:answer(key)
  local text = self.secret:take()
  if key == "y" and self.open[1].secret and text == "" then
    self.focused = true
  else
    self:shift().answer(key, text)
  end
end

---@param name string
---@param raw string
---@return boolean taken
function Prompt:press(name, raw)
  local question, edit = self.open[1], Editor.edits[self.session.keys.chat[name]]
  local typed, step = name == "text" and raw:lower(), STEPS[self.session.keys.chat[name]]
  if name == "escape" or name == "ctrl-c" then
    self:answer("n")
  elseif step and self:scroll(step.rows, step.pages) then
    return true
  elseif not question.secret and typed and tables.lookup(question.choices, 1, typed) then
    self:answer(typed)
  elseif not question.secret then
    self.focused = false
    return false
  elseif name == "enter" then
    self:answer("y")
  elseif typed then
    self.secret:insert(raw)
  elseif edit then
    edit(self.secret)
  end
  return true
end

return Prompt
