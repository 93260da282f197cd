-- What keys can be bound to. An action that returns false did not apply, and its key goes on to
-- the shell.
local Commands = require("hh.room.commands")
local CopyMode = require("hh.ui.overlays.copy_mode")
local Editor = require("hh.ui.input.editor")
local Picker = require("hh.ui.overlays.picker")
local TriesOverlay = require("hh.ui.overlays.tries")
local complete = require("hh.ui.input.complete")
local settings = require("hh.ui.settings")
local tables = require("hh.util.tables")
local term = require("hh.core.term")

local PAN_COLS = 8
local OTHER_TERMINALS =
  { next_terminal = { step = 1 }, previous_terminal = { step = -1 }, overview = { overview = true } }

local HELP = {
  { "drive", "Take the shell's keyboard, or give it back. A watcher asks the owner." },
  { "next_terminal", "View the next terminal, once there are several. A click on a tab works too." },
  { "previous_terminal", "View the one before." },
  { "overview", "See every terminal at once." },
  { "zoom_shell", "Zoom the shell." },
  { "zoom_chat", "Zoom the chat." },
  { "tries", "Compare the tries, and read each one's steps." },
  { "unfold", "Unfold tasks' old output, or fold it again." },
  { "copy_shell", "Copy mode in the terminal: search its scrollback, select and copy." },
  { "copy_chat", "Copy mode in the chat." },
  { "search_shell", "Search the terminal." },
  { "search_chat", "Search the chat." },
  { "take_copy", "Put what a program has copied on your clipboard." },
  { "grow_chat", "Move the divider, for more chat. The mouse drags it too." },
  { "shrink_chat", "Move it, for more shell." },
  { "pan_right", "Pan a terminal that is wider than your pane." },
  { "send_key", "Drive, and send the shell the next key, even one of these." },
  { "send_functions", "Drive, and send the shell every function key." },
  { "copy", "Show the chat as plain text, to select and copy." },
  { "complete", "Complete a command, a name or an @path." },
  { "page_up", "Scroll the chat. The wheel scrolls either pane." },
  { "shell_up", "Scroll the shell." },
  { "latest", "Return from scrolling. On an empty line, offer to stop your own task." },
  { "newline", "Start a new line in a message." },
  { "panic", "Owner: take back every right and stop every task." },
  { "delete_or_quit", "Leave." },
}

---@type table<string, fun(session: hh.ui.Session): any>
local actions = {}

for name, edit in pairs(Editor.edits) do
  actions[name] = function(session)
    edit(session.editor)
  end
end

function actions.send(session)
  local line = session.editor:take()
  if line:find("^/help%s*$") then
    actions.help(session)
  elseif line:find("%S") then
    session.chat.offset = 0
    session:say(line)
  end
end

function actions.complete(session)
  session.choices, session.dirty = complete(session.client.member, session.editor), true -- it may have waited
end

function actions.drive(session)
  if session.driving then
    session:release()
  else
    session:request_keyboard()
  end
end

for name, wanted in pairs(OTHER_TERMINALS) do
  actions[name] = function(session)
    if session.tabs:shown() then
      session.client:send(tables.merge(wanted, { _sbx = "watch" }))
    end
    return session.tabs:shown()
  end
end

function actions.tries(session)
  session.overlay, session.driving = TriesOverlay.open(session), false
end

function actions.unfold(session)
  session.chat.unfolded = not session.chat.unfolded
end

function actions.panic(session)
  if session.owner then
    session:say("/panic")
  end
  return session.owner
end

for name, key in pairs({ yes = "y", no = "n" }) do
  actions[name] = function(session)
    local open = session.prompt.open[1] ~= nil
    if open then
      session.prompt:answer(key)
    end
    return open
  end
end

for _, pane in ipairs({ "shell", "chat" }) do
  actions["zoom_" .. pane] = function(session)
    session.zoom = session.zoom ~= pane and pane or nil
    session:arrange()
  end
end

for name, direction in pairs({ up = 1, down = -1 }) do
  actions["shell_" .. name] = function(session)
    session.pane:scroll(direction * math.max(session.layout.shell.rows - 1, 1))
  end
  actions["page_" .. name] = function(session)
    if session.prompt:scroll(0, -direction) then
      return
    elseif session.zoom == "shell" then
      return actions["shell_" .. name](session)
    end
    session.chat:scroll(direction * math.max(session.chat.height - 1, 1))
  end
end

---@param session hh.ui.Session
local function offer_to_stop(session)
  local open, own = session.work.tasks, session.work:given_by(session.name)
  local task = own or session.owner and open[#open]
  if not task then
    return
  end
  session.prompt:add({
    id = "stop " .. task.id,
    text = ("Stop %s%s?"):format(task.agent, (open[2] or not own) and "'s task " .. task.id or ""),
    choices = { { "y", "stop it" }, { "n", "let it go on" } },
    answer = function(key)
      if key == "y" then
        session:say(("/ai cancel %s %d"):format(task.agent, task.id))
      end
    end,
  }, true)
end

-- Esc: returns from scrolling. With nothing to return from, it offers to stop the viewer's own task.
function actions.latest(session)
  local moved = session.pane.anchor or session.pane.panned
  if session.chat.offset == 0 and not moved and session.editor:empty() and not session.prompt.open[1] then
    offer_to_stop(session)
  end
  session.chat.offset, session.pane.anchor, session.pane.panned = 0, nil, nil
end

function actions.cancel(session)
  if session.editor:take() == "" then
    session:tell("info", ("/quit leaves. To interrupt the shell, first press %s."):format(session:key("drive")))
  end
end

function actions.quit(session)
  session:quit()
end

function actions.delete_or_quit(session)
  return (session.editor:empty() and actions.quit or actions.delete)(session)
end

function actions.redraw(session)
  session.painter:forget()
end

function actions.copy(session)
  session.plain = "wanted"
end

---@type table<string, fun(session: hh.ui.Session): hh.ui.CopyMode>
local COPY_MODES = {
  shell = function(session)
    local shell = session.pane.shell
    return CopyMode.open(session, shell.name, shell.screen:copy(), session.pane:distance())
  end,
  chat = function(session)
    return CopyMode.open(session, "chat", session.chat:screen(select(2, session.canvas:size())), 0)
  end,
}

for pane, open in pairs(COPY_MODES) do
  actions["copy_" .. pane] = open
  actions["search_" .. pane] = function(session)
    open(session):search()
  end
end

function actions.take_copy(session)
  return session.clipboard:take()
end

for name, step in pairs({ grow_chat = 1, shrink_chat = -1 }) do
  actions[name] = function(session)
    session.divider:move(step)
  end
end

for name, cols in pairs({ pan_left = -PAN_COLS, pan_right = PAN_COLS }) do
  actions[name] = function(session)
    session.pane:pan(cols)
  end
end

function actions.send_key(session)
  session:request_keyboard()
  session.passing = "next"
end

function actions.send_functions(session)
  local way_out = settings.way_out(session.keys)
  if not way_out or settings.is_function_key(way_out) then
    return session:tell("warn", 'You could not get back. Bind "drive" to a key that is no function key, too.')
  end
  session:request_keyboard()
  session.passing = "functions"
end

function actions.help(session)
  local lines = {}
  ---@param left string
  ---@param right string
  local function add(left, right)
    local gap = 22 - term.width(left)
    lines[#lines + 1] = ("  %s%s%s"):format(left, gap > 1 and (" "):rep(gap) or "\n" .. (" "):rep(24), right)
  end
  ---@param title string
  ---@param commands hh.Command[]
  local function add_commands(title, commands)
    lines[#lines + 1] = title
    for _, command in ipairs(commands) do
      add(Commands.synopsis(command), command.summary or "")
    end
  end
  local essential = session.room.commands:essential()
  add_commands("Start with these", essential)
  lines[#lines + 1] = "\nKeys"
  for _, row in ipairs(HELP) do
    add(table.concat(settings.keys_for(session.keys.chat, row[1]), ", "), row[2])
  end
  add_commands("\nMore commands", tables.except(session.room.commands:list(), essential))
  session.overlay = Picker.page("help", table.concat(lines, "\n"))
end

return actions
