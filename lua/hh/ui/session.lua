-- One person's screen: its state, its painting, and what it asks of the room.
local Bell = require("hh.ui.bell")
local Chat = require("hh.ui.chat")
local Clipboard = require("hh.ui.input.clipboard")
local Divider = require("hh.ui.panes.divider")
local Editor = require("hh.ui.input.editor")
local Offers = require("hh.ui.input.offers")
local Pane = require("hh.ui.panes.pane")
local Prompt = require("hh.ui.input.prompt")
local Roster = require("hh.ui.chat.roster")
local Tabs = require("hh.ui.panes.tabs")
local Tries = require("hh.ui.chat.tries")
local Work = require("hh.ui.chat.work")
local draw = require("hh.ui.draw")
local fiber = require("hh.async.fiber")
local keys = require("hh.terminal.keys")
local layout = require("hh.ui.panes.layout")
local settings = require("hh.ui.settings")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local turns = require("hh.async.turns")

local MOST_ROWS, MOST_COLS = 250, 640 -- of a window that are used; this bounds a viewer's memory
local STRAY_SECONDS = 1
local DRAGS = term.screen(1, 2) -- has the modes in which a terminal reports a drag
DRAGS:feed("\27[?1002h")
local LETTERS = {} -- the keys that cannot be bound, and end no line
for byte = 32, 126 do
  LETTERS[string.char(byte)] = true
end

---@class hh.ui.Session
---@field room hh.Room
---@field terminals hh.Terminals
---@field views hh.Views
---@field private handle hh.RoomHandle
---@field terminal hh.Tty
---@field scope hh.Fiber cancelling it ends the session
---@field client hh.Client
---@field viewer hh.Viewer
---@field name string
---@field owner boolean
---@field theme hh.ui.Theme
---@field keys hh.ui.Keys
---@field canvas hh.core.Screen
---@field painter hh.core.Painter
---@field layout hh.ui.Layout
---@field input_area hh.ui.Area the chat and the input line, as last drawn
---@field bell hh.ui.Bell
---@field chat hh.ui.Chat
---@field clipboard hh.ui.Clipboard
---@field divider hh.ui.Divider
---@field editor hh.ui.Editor
---@field pane hh.ui.Pane
---@field prompt hh.ui.Prompt
---@field roster hh.ui.Roster
---@field work hh.ui.Work
---@field tries hh.ui.Tries
---@field offers hh.ui.Offers
---@field comments table<integer|string, hh.Comment[]> by the task whose diff they are on
---@field reloading integer diffs that an open review has asked for again
---@field tabs hh.ui.Tabs
---@field overview? hh.ui.Overview while the room sends it
---@field overlay? hh.ui.Picker|hh.ui.Overview|hh.ui.CopyMode|hh.ui.Review what covers both panes
---@field choices? string[] what Tab could not choose between
---@field status table the sandbox's status frame
---@field driving boolean keys go to the shell
---@field passing? "next"|"functions" keys that go to the shell although they are bound
---@field colours table<string, string> what the terminal has said of its own
---@field zoom? "shell"|"chat"
---@field plain? "wanted"|"shown" the chat as plain text, in place of everything
---@field paste? table the one that is arriving
---@field typed_at number
---@field shortcut? hh.Shortcut for the letters after one that went to the shell, until any other key
---@field shown_own? boolean they have been led to their own terminal before
---@field touched? boolean a key has been pressed
---@field in_turn fun(fn: function, ...: any) keeps a flood of keys from holding the loop
---@field dirty boolean more than the shell has changed since the last paint
---@field private chat_dirty? boolean the chat or the roster has changed; echoing a key does not redraw them
---@field farewell? string
---@field outcome? string what became of the work, for the farewell
---@field lost_keyboard? boolean the keyboard was taken away, and the typing has not paused since
---@field displaced? hh.Terminal they were moved from it as they drove, so they are handed the keyboard of no other
---@field pressing? boolean one of their keys or clicks is being handled
---@field sending? boolean a line of theirs is being handled, so what arrives now is its answer
---@field asking? boolean for drive
---@field private sent integer
---@field pending table<integer, fun(ok: boolean, reply: string)>
---@field private caret_row? integer the input line's cursor
---@field private caret_col? integer
---@field private problems string[]
local Session = {}
Session.__index = Session

---@param house hh.House
---@param terminal hh.Tty
---@param scope hh.Fiber
---@return hh.ui.Session
function Session.new(house, terminal, scope)
  local room = house.room
  local colours = settings.colours(terminal)
  local theme, bad_theme = settings.load("themes", colours == 0 and "mono" or "default")
  local bindings, bad_keys = settings.load("keys", "default")
  local self = setmetatable({
    room = room,
    terminals = house.terminals,
    views = house.views,
    handle = house.handle,
    terminal = terminal,
    scope = scope,
    theme = theme,
    keys = bindings,
    problems = tables.join({ bad_theme }, { bad_keys }),
    canvas = term.screen(1, 2),
    painter = term.painter(colours),
    chat = Chat.new(),
    editor = Editor.new(),
    pane = Pane.new(house.terminals.front),
    tabs = Tabs.new(),
    status = room.status,
    driving = false,
    dirty = true,
    typed_at = fiber.now(),
    in_turn = turns(),
    sent = 0,
    colours = {},
    pending = {},
    comments = {},
    reloading = 0,
  }, Session)
  self.prompt, self.work = Prompt.new(self), Work.new(self.chat)
  self.roster, self.tries, self.offers = Roster.new(self.work), Tries.new(self.chat, self.work), Offers.new(self)
  self.clipboard, self.divider, self.bell = Clipboard.new(self), Divider.new(self), Bell.new(self)
  return self
end

---@param client hh.Client
---@param viewer hh.Viewer
function Session:begin(client, viewer)
  self.client, self.viewer, self.name, self.owner = client, viewer, client.member.name, client.member.owner
  for _, problem in ipairs(self.owner and self.problems or {}) do
    self:tell("error", problem)
  end
  local way = self.owner and self.handle.guests:directions()
  if way then
    self:tell("reply", ("Guests join with: %s\n/invite shows the password and more."):format(way.command))
  end
  self:watch()
  self:resize()
end

---@param name? string a terminal's; by default the room chooses
function Session:watch(name)
  self.client:send({ _sbx = "watch", term = name })
end

---Puts another terminal in the pane. Keys that were meant for the last one must not land in it, so the keyboard
---comes along only at the viewer's own key or click, or when a root shell uncovers main.
---@param shell hh.Terminal
---@param by? string who moved the view, if not its viewer
function Session:show(shell, by)
  local before, front = self.pane.shell, self.terminals.front
  self.pane = Pane.new(shell)
  local is_lost = self.driving and (by or not self.pressing) and not (before.account == "root" and shell == front)
  if is_lost then
    self.driving, self.lost_keyboard, self.displaced = false, true, before
  end
  if shell.owner == self.name and not shell.command and (by or not self.layout) then
    local is_quiet = not self.touched or fiber.now() - self.typed_at > STRAY_SECONDS
    local is_free = (self.displaced or shell) == shell and self.editor:empty() and not self.prompt.focused
    if is_quiet and is_free and self:may_drive() then
      self.driving, self.overlay, self.displaced = true, nil, nil
      self.zoom = self.zoom == "shell" and self.zoom or nil
    end
    local way = self.driving and "Type here; %s goes to the chat and back." or "Press %s to type in it."
    if not (self.driving and self.shown_own) then
      self:tell("reply", "This terminal is your own. " .. way:format(self:key("drive")))
    end
    self.shown_own = true
  end
end

function Session:close()
  self.canvas:close()
  self.painter:close()
end
Session.__close = Session.close

function Session:changed()
  self.dirty = true
  if self.viewer then
    self.viewer:soon()
  end
end

---Like `changed`, for a change that leaves the shell's pane where it is.
function Session:chat_changed()
  self.chat_dirty = true
  if self.viewer then
    self.viewer:soon()
  end
end

---Adds a line to this viewer's chat alone.
---@param level hh.Level|"command"|"reply"
---@param text string
function Session:tell(level, text)
  self.chat:add({ level = level, text = text })
  self:changed()
end

---@param action string
---@param mode? "chat" whatever has the keyboard now
---@return string key the first one bound to it
function Session:key(action, mode)
  return settings.keys_for(self.keys[mode or self.driving and "shell" or "chat"], action)[1] or "(no key)"
end

---Lays the panes out, and tells the room what size of shell would fit.
function Session:arrange()
  local rows, cols = self.canvas:size()
  self.layout = layout.arrange(rows, cols, self.zoom, nil, self.divider)
  local shell = self.layout.shell
  self.client:send({
    _sbx = "resize",
    term = self.terminals:get(self.pane.shell.name) and self.pane.shell.name,
    rows = shell.rows,
    cols = shell.cols,
  })
  self:changed()
end

function Session:resize()
  self.canvas:close()
  self.canvas = term.screen(math.min(self.terminal.rows, MOST_ROWS), math.min(self.terminal.cols, MOST_COLS))
  self.painter:forget() -- terminals move or drop text as they change size
  self:leave_plain()
  self:arrange()
end

function Session:leave_plain()
  self.plain, self.dirty = nil, true
end

---Sends the terminal what has changed. For an echo, only the shell's pane is drawn again.
---@param hurried? boolean
function Session:paint(hurried)
  local canvas, pane, prompt = self.canvas, self.pane, self.prompt
  if self.dirty then
    self.terminal.stream:send(self.bell:new_title())
  end
  if self.plain then
    if self.plain == "wanted" then
      self.plain = "shown"
      self.terminal.stream:send(draw.plain(self))
      self.painter:forget()
    end
    return
  end
  local typing = self.driving and not prompt.focused
  local marker = not typing and self.theme.cursor or nil
  local row, col
  if self.divider:restore() or self.dirty or self.chat_dirty and not hurried or pane.anchor or prompt.open[1] then
    self.dirty, self.chat_dirty = false, false
    draw.under(self)
    row, col = pane:draw(canvas, marker)
    self.caret_row, self.caret_col = draw.over(self)
  else
    row, col = pane:draw(canvas, marker)
  end
  if typing then
    canvas:point(row, col, pane.shell.screen)
  else
    canvas:point(self.caret_row, self.caret_col, self.overlay and self.overlay.drag and DRAGS)
  end
  self.terminal.stream:send(self.painter:paint(canvas))
end

---@param bytes string for the shell
---@return boolean? typed
function Session:type(bytes)
  if self.pane.anchor or self.pane.panned then
    self.pane.anchor, self.pane.panned, self.dirty = nil, nil, true
  end
  return self.terminals:input(self.client, bytes, self.pane.shell)
end

---@param raw string a key, as the viewer's terminal spelled it
function Session:press(raw)
  if not (self:type(keys.spell(raw, self.pane.shell.screen)) and LETTERS[raw]) or self.keys.shell.text then
    return
  end
  local pane, prompt, send = self.pane, self.prompt, self.terminals:shortcut(self.client, self.pane.shell)
  function self.shortcut(chunk)
    local now = fiber.now()
    if LETTERS[chunk] and self.driving and self.pane == pane and not prompt.focused and send(chunk, now) then
      self.typed_at = now
      return true
    end
    return false
  end
end

---Sends a message or a command.
---@param line string
---@param on_result? fun(ok: boolean, reply: string)
function Session:say(line, on_result)
  if not on_result and line:find("^/drive%s*$") then
    return self:request_keyboard()
  elseif not on_result and line:find("^/[^/]") then
    self.displaced = nil
    local command = (self.room.commands:parse(line) or {}).command
    self:tell("command", command and command.secret and "/" .. command.name or line)
  end
  self.sent, self.sending = self.sent + 1, true
  self.pending[self.sent] = on_result
  self.client:send({ _chat = "say", text = line, id = self.sent })
  self.sending = false
end

---@return boolean
function Session:may_drive()
  return self.status.state == "ready" and self.tabs.view.may_type == true
end

function Session:drive()
  self.passing, self.displaced = nil, nil
  self.driving, self.overlay, self.prompt.focused = true, nil, false
  self.zoom = self.zoom == "shell" and self.zoom or nil
  self:arrange()
  self:type("") -- the shell takes the typist's size
end

function Session:request_keyboard()
  if self.status.state ~= "ready" then
    return self:tell("info", "There is no shell to drive until a sandbox is running.")
  end
  local shell, own = self.pane.shell, self.terminals:own(self.name)
  local refusal = self.terminals.access:refusal(self.client.member, "type", shell)
  if self:may_drive() then
    return self:drive()
  elseif refusal and (own or shell.owner or self.client.member:has("drive")) then
    local way = own and " /term mine goes to yours." or ""
    return self:tell("warn", ("You cannot type here: %s.%s"):format(refusal, way))
  end
  local asked, answered = fiber.now(), false
  self.asking = true
  self:say("/drive", function(ok)
    self.asking = nil
    -- Someone who went on chatting while they waited must not find their words in the shell.
    if ok and self.typed_at > asked then
      self:tell("info", ("%s takes the keyboard."):format(self:key("drive")))
    elseif ok and self:may_drive() then
      self:drive()
    end
    answered = true
  end)
  if not answered then
    self:tell("info", ("You have asked %s for the keyboard."):format(self.room.owner))
  end
end

function Session:release()
  self.driving, self.passing = false, nil
  self:changed()
end

---Whether a key was meant for a shell that has just been taken away, and must stay out of the chat.
---@return boolean
function Session:is_stray_key()
  self.lost_keyboard = self.lost_keyboard and fiber.now() - self.typed_at < STRAY_SECONDS
  return self.lost_keyboard == true
end

---Leaves. On the terminal that opened the room it closes that, but first asks if a sandbox runs.
function Session:quit()
  local state = self.status.state
  if not self.terminal.hosts then
    return self.scope:cancel()
  elseif state ~= "ready" and state ~= "starting" then
    return self.client:send({ _room = "close" })
  end
  local sandbox = self.handle.sandbox:facts() or {}
  local fate = sandbox.sleeps and "Its sandbox sleeps until you open it again."
    or "Its sandbox is set aside, if anyone has used it."
  local fetch = sandbox.cloned and " Its branches and uncommitted work are fetched." or ""
  self.prompt:add({
    text = ("Close the room? %s%s /detach leaves it running."):format(fate, fetch),
    choices = { { "y", "close" }, { "n", "stay" }, { "d", "discard the sandbox" } },
    answer = function(key)
      if key == "y" then
        self.client:send({ _room = "close" })
      elseif key == "d" then
        self:say("/sbx stop discard", function(ok)
          if ok then
            self.client:send({ _room = "close" })
          end
        end)
      end
    end,
  }, true)
end

return Session
