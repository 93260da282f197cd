-- Reads a viewer's keys, and sends each to what has the keyboard: a question, an overlay, the shell
-- or the input line.
local Editor = require("hh.ui.input.editor")
local actions = require("hh.ui.input.actions")
local dropped = require("hh.ui.input.dropped")
local fiber = require("hh.async.fiber")
local keys = require("hh.terminal.keys")
local settings = require("hh.ui.settings")
local term = require("hh.core.term")
local text = require("hh.util.text")

local ESCAPE_SECONDS = 0.02 -- how long an ESC waits for the rest of a sequence
local PASTE_SECONDS = 5 -- of silence, after which a paste with no end counts as ended
local BURST_BYTES = 64 -- more than this at once is a paste, whose redraw can wait for the rest
local WHEEL_ROWS = 3
local SIDEWAYS = { [66] = -8, [67] = 8, [68] = -8, [69] = 8 } -- columns, for a wheel that tilts or has Shift
local DRAG = 32
local PASTED = { enter = "\n", ["ctrl-j"] = "\n", tab = "\t" }

---@param session hh.ui.Session
---@param words string
local function insert(session, words)
  local editor = session.prompt.focused and session.prompt.secret or session.editor
  if session.overlay and not session.prompt.focused then
    session.overlay:paste(words)
  elseif not editor:insert(words) then
    session:tell("warn", ("The input line holds %s at most. Send it as a file."):format(text.size(Editor.LINE_BYTES)))
  end
end

---A paste is text and nothing else: it presses no key, answers no question and sends no line.
---@param session hh.ui.Session
---@param name string
---@param raw string
local function paste(session, name, raw)
  local pasting, marker = session.paste, name == "paste-start" or name == "paste-end"
  if not pasting then
    local prompt = session.prompt
    if session.overlay and not session.overlay.paste then
      session.overlay = nil
    end
    prompt.focused = prompt.focused and prompt.open[1].secret == true
    pasting = { size = 0, shell = session.driving and not prompt.focused and session.pane.shell }
    session.paste = pasting
  end
  if pasting.shell then
    if pasting.shell == session.pane.shell and (not marker or pasting.shell.screen:modes().paste) then
      session:type(raw)
    end
  elseif pasting.size <= Editor.LINE_BYTES and not (name == "ctrl-j" and pasting.last == "enter") then
    local piece = name == "text" and raw or PASTED[name]
    pasting[#pasting + 1], pasting.size = piece, pasting.size + #(piece or "")
  end
  pasting.last = name
  if name == "paste-end" then
    session.paste = nil
    insert(session, dropped(session, (table.concat(pasting):gsub("\n$", ""))))
    session.dirty = true
  end
end

---@param area hh.ui.Area?
---@param row integer
---@param col integer
---@return boolean
local function inside(area, row, col)
  return area ~= nil
    and row >= area.row
    and row < area.row + area.rows
    and col >= area.col
    and col < area.col + area.cols
end

---A click on a tab, or on a tile of the overview.
---@param session hh.ui.Session
---@param row integer
---@param col integer
---@return boolean hit
local function click(session, row, col)
  for _, tile in ipairs(session.overview and session.overview.tiles or {}) do
    if inside(tile.area, row, col) then
      session:watch(tile.name)
      return true
    end
  end
  local tab = session.pane.area and session.tabs:at(row, col)
  if tab then
    session.client:send({ _sbx = "watch", term = tab.name, overview = not tab.name })
  end
  return tab ~= nil
end

---@param session hh.ui.Session
---@param released boolean
---@param button integer
---@param row integer
---@param col integer
local function mouse(session, released, button, row, col)
  if session.overlay and session.overlay.drag and button & ~DRAG == 0 then
    session.dirty = true
    return session.overlay:drag(button == 0 and not released, row, col)
  elseif button == 0 and not released and click(session, row, col) then
    return
  elseif session.divider:mouse(released, button, row, col) then
    return
  end
  local pane = session.pane
  local back = ({ [64] = WHEEL_ROWS, [65] = -WHEEL_ROWS })[button]
  local on_shell = inside(pane.area, row, col)
  local report = session.driving and pane.area and (on_shell or released) and pane:report(button, row, col, released)
  if back and inside(session.prompt.area, row, col) and session.prompt:scroll(-back) then
    session.dirty = true
  elseif report then
    return session:type(report)
  elseif SIDEWAYS[button] and on_shell then
    pane:pan(SIDEWAYS[button])
    session.dirty = true
  elseif back and session.overlay then
    session.overlay:scroll(-back)
  elseif back then
    (on_shell and pane or session.chat):scroll(back)
  end
  session.dirty = session.dirty or back ~= nil
end

---@param session hh.ui.Session
---@param name string a key's
---@return boolean handled
local function run_binding(session, name)
  local binding = session.keys[session.driving and "shell" or "chat"][name]
  if not binding then
    return false
  end
  session.dirty = true
  local action = type(binding) == "function" and binding or actions[binding]
  if action then
    local ok, result = fiber.try(action, session)
    if not ok then
      session:tell("error", ("The binding of %s failed: %s"):format(name, result))
    end
    return result ~= false
  elseif tostring(binding):find("^/") then
    session:say(binding --[[@as string]])
  else
    session:tell("error", ("%s is bound to %q, which is no action."):format(name, tostring(binding)))
  end
  return true
end

---@param session hh.ui.Session
---@param name string
---@param raw string
local function press_in_overlay(session, name, raw)
  local done, command = session.overlay:press(name == "text" and raw or name)
  if done then
    session.overlay = nil
  end
  if command then
    session:say(command)
  end
end

---Whether a driver has asked for this key to reach the shell, whatever it is bound to.
---@param session hh.ui.Session
---@param name string
---@return boolean
local function passes(session, name)
  if session.passing == "next" then
    session.passing, session.dirty = nil, true
    return true
  end
  return session.passing == "functions" and settings.is_function_key(name)
end

---Tells the room the terminal's colours, once it has answered about both.
---@param session hh.ui.Session
---@param raw string
local function record_colour(session, raw)
  local which, red, green, blue = raw:match("^\27%]1([01]);rgba?:(%x%x)%x*/(%x%x)%x*/(%x%x)")
  local colours = session.colours
  if which then
    colours[which == "0" and "fg" or "bg"] = "#" .. red .. green .. blue
  end
  if colours.fg and colours.bg then
    session.client:send({ _sbx = "colours", fg = colours.fg, bg = colours.bg })
  end
end

---@param session hh.ui.Session
---@param name string
---@param raw string
local function press(session, name, raw)
  local prompt = session.prompt
  if session.driving and not prompt.focused then
    if passes(session, name) or not run_binding(session, name) then
      session:press(raw)
    end
    return
  end
  session.dirty, session.choices = true, nil
  local binding = session.keys.chat[name]
  local urgent = binding == "yes" or binding == "no" or binding == "panic"
  if not urgent and session.overlay and session.overlay.yields and session.overlay:yields(name) then
    session.overlay = nil
  end
  if not urgent and prompt.focused and prompt:press(name, raw) then
    return
  elseif not urgent and session.overlay then
    press_in_overlay(session, name, raw)
  elseif session.offers:press(name) then
    return
  elseif name == "text" then
    insert(session, raw)
  else
    run_binding(session, name)
  end
end

---@param session hh.ui.Session
---@param name string
---@param raw string
---@param ... integer a mouse report's button, row and column
local function dispatch(session, name, raw, ...)
  session.shortcut = nil
  if name == "colour" and not session.paste then
    return record_colour(session, raw)
  elseif name == "focus" or name == "blur" then
    if session.driving then
      session:type(raw)
    end
    return
  elseif session.plain then
    session:leave_plain()
    if name ~= "text" and name ~= "paste-start" then
      return
    end
  end
  if not session.paste and (name == "mouse" or name == "mouse-release") then
    return mouse(session, name ~= "mouse", ...)
  end
  local stray = session:is_stray_key()
  session.typed_at, session.touched = fiber.now(), true
  session.bell:seen()
  if session.paste or name == "paste-start" then
    paste(session, name, raw)
  elseif not stray then
    press(session, name, raw)
  end
end

---@param session hh.ui.Session
---@param ... any as for `dispatch`
local function handle(session, ...)
  session.pressing = true
  dispatch(session, ...)
  session.pressing = nil
end

---Handles the whole keys in `bytes`.
---@param session hh.ui.Session
---@param bytes string
---@param final boolean
---@return string rest
local function consume(session, bytes, final)
  local at = 1
  while at <= #bytes do
    local name, raw, button, row, col = term.key(bytes, at, final)
    if not name then
      break
    end
    if name == "text" and session.overlay then
      raw = raw:match(utf8.charpattern) -- each letter is a key there
    end
    at = at + #raw
    if name == "unknown" and not session.paste then
      name, raw = keys.name(raw)
    end
    if name == "enter" and not (session.driving or session.paste) then
      session.room:await_turn()
    end
    session.in_turn(handle, session, name, raw, button, row, col)
  end
  return bytes:sub(at)
end

---Runs until the viewer's input ends.
---@param session hh.ui.Session
return function(session)
  local stream, rest = session.terminal.stream, ""
  while true do
    local timeout
    if session.paste or rest ~= "" then
      timeout = session.paste and PASTE_SECONDS or ESCAPE_SECONDS
    end
    local chunk, _, code = fiber.timeout(timeout, stream.read_past, stream, not timeout and session.shortcut or nil)
    if not chunk and code ~= "ETIMEDOUT" then
      return
    end
    rest = consume(session, rest .. (chunk or ""), not chunk)
    if not chunk and session.paste then
      paste(session, "paste-end", "\27[201~")
    end
    if session.overview and session.overlay ~= session.overview then
      session:watch(session.pane.shell.name)
    end
    session.prompt:await_quiet()
    -- After Enter or a burst, the redraw is queued with the other viewers'. A typed key is drawn at once.
    if session.dirty and chunk and (#chunk > BURST_BYTES or chunk:byte(-1) == 13) then
      session.viewer:soon()
    elseif session.dirty then
      session.viewer:refresh()
    end
  end
end
