-- The frames that members send to a terminal: `input`, `resize`, `colours`, `copy`, `peek`, `history` and `watch`.
local fiber = require("hh.async.fiber")
local keys = require("hh.terminal.keys")
local sys = require("hh.core.sys")
local term = require("hh.core.term")
local text = require("hh.util.text")

local MOST_ROWS, MOST_COLS = 500, 1000
local NO_VIEW = 'An agent is sent no repaints. "peek" reads a terminal.'
local HISTORY_SECONDS = 0.25 -- between one member's requests, since each paints thousands of lines

---@param name any
---@return string
local function no_such(name)
  return ("There is no terminal %s. /term lists them."):format(text.brief(tostring(name), 40))
end

---@param colour any
---@return integer?
local function rgb(colour)
  return type(colour) == "string" and colour:find("^#%x%x%x%x%x%x$") and tonumber(colour:sub(2), 16) or nil
end

---@param routes table<string, hh.Route> the room's, for `_sbx` frames
---@param terminals hh.Terminals
---@param views hh.Views
return function(routes, terminals, views)
  ---@param frame table
  ---@return hh.Terminal?
  local function terminal_of(frame)
    return frame.term == nil and terminals.front or terminals:get(frame.term)
  end

  function routes.input(client, frame)
    local bytes, terminal = type(frame.b64) == "string" and sys.unbase64(frame.b64) or nil, terminal_of(frame)
    if not bytes then
      return 'An "input" frame needs its bytes in "b64", as base64.'
    elseif not terminal then
      return client:complain(no_such(frame.term), "no terminal")
    elseif frame.id ~= nil and frame.id ~= terminal.id then
      return client:complain("Your typing was dropped: the terminal that it was for has closed.")
    end
    terminals:input(client, frame.key == true and keys.spell(bytes, terminal.screen) or bytes, frame.term and terminal)
  end

  function routes.resize(client, frame)
    local rows, cols, terminal = math.tointeger(frame.rows), math.tointeger(frame.cols), terminal_of(frame)
    if not (rows and cols and rows >= 1 and cols >= 2 and rows <= MOST_ROWS and cols <= MOST_COLS) then
      return ('A "resize" frame needs "rows" from 1 to %d and "cols" from 2 to %d.'):format(MOST_ROWS, MOST_COLS)
    end
    client.size = { rows = rows, cols = cols }
    if not terminal then
      return no_such(frame.term)
    end
    terminals:fit(client, terminal)
  end

  function routes.colours(client, frame)
    local fg, bg, view = rgb(frame.fg), rgb(frame.bg), views:of(client)
    if not (fg and bg) then
      return 'A "colours" frame needs "fg" and "bg", each as "#rrggbb".'
    end
    client.colours = { fg = fg, bg = bg }
    if view and view.terminal ~= views.blank then
      terminals:fit(client, view.terminal)
    end
  end

  function routes.copy(client, frame)
    return terminals.copies:take(client, frame.id)
  end

  function routes.peek(client, frame)
    local terminal = terminal_of(frame)
    local refusal = terminal and terminals.access:refusal(client.member, "view", terminal)
    if not terminal or refusal then
      local problem = refusal and ("You cannot view that terminal: %s."):format(refusal) or no_such(frame.term)
      local name = type(frame.term) == "string" and frame.term or nil
      client:deliver({ _sbx = "screen", term = name, text = "", alternate = false, busy = true, problem = problem })
      return
    end
    local modes = terminal.screen:modes()
    client:deliver({
      _sbx = "screen",
      term = frame.term,
      text = terminal.screen:text(),
      alternate = modes.alternate == true,
      busy = modes.busy,
      root = terminal.account == "root",
    })
  end

  local last_asked = setmetatable({}, { __mode = "k" }) ---@type table<hh.Member, number>

  ---Sends bytes that fill a terminal of this one's size with its scrollback, and then with what it shows.
  function routes.history(client)
    local view, member = views:of(client), client.member
    if not view then
      return NO_VIEW
    elseif fiber.now() - (last_asked[member] or -math.huge) < HISTORY_SECONDS then
      return client:deliver({ _sbx = "history", retry = HISTORY_SECONDS })
    end
    last_asked[member] = fiber.now()
    local terminal = view.terminal
    local painter <close> = term.painter()
    local b64 = sys.base64(painter:history(terminal.screen))
    client:deliver({ _sbx = "history", term = terminal.name, rows = terminal.rows, cols = terminal.cols, b64 = b64 })
  end

  function routes.watch(client, frame)
    local view, terminal = views:of(client), frame.term ~= nil and terminals:get(frame.term) or nil
    if not view then
      return NO_VIEW
    elseif frame.overview == true then
      return views:show_overview(view)
    elseif frame.step == 1 or frame.step == -1 then
      return views:step(view, frame.step)
    elseif frame.follow ~= nil then
      local refusal = views:follow(view, frame.follow)
      return refusal and ("You cannot follow %s: %s."):format(text.brief(tostring(frame.follow), 40), refusal)
    elseif frame.term ~= nil and not terminal then
      return no_such(frame.term)
    end
    local refusal = views:watch(view, terminal)
    return refusal and ("You cannot view %s: %s."):format(frame.term, refusal)
  end
end
