-- The overview: the last lines of every terminal that a person may view, as `overview` frames.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local term = require("hh.core.term")

local LINES, COLUMNS = 16, 100 -- of each terminal
local PAUSE_SECONDS = 0.5

---@param terminal hh.Terminal
---@return string[]
local function last_lines(terminal)
  local lines = {}
  for line in terminal.screen:text():gmatch("[^\n]+") do
    if line ~= "~" then -- an editor's mark for a blank one
      tables.keep(lines, (term.fit(line, COLUMNS)), LINES)
    end
  end
  return lines
end

---Sends every tile, and from then on those that change. Runs until cancelled.
---@param terminals hh.Terminals
---@param view hh.View
return function(terminals, view)
  local sent, is_first = setmetatable({}, { __mode = "k" }), true
  while true do
    local tiles = tables.map(terminals.all, function(terminal)
      if sent[terminal] ~= terminal.outputs then
        sent[terminal] = terminal.outputs
        local hidden = terminals.access:refusal(view.client.member, "view", terminal)
        return not hidden and { term = terminal.name, lines = last_lines(terminal) } or nil
      end
    end)
    if tiles[1] or is_first then
      is_first = false
      view.client:deliver({ _sbx = "overview", tiles = tiles })
      fiber.sleep(PAUSE_SECONDS)
      if view.viewer then
        view.viewer:caught_up()
      end
    else
      terminals.events:wait("output")
    end
  end
end
