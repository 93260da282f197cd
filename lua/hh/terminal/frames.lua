-- The `terminals` and `view` frames. docs/protocol.md describes them.
local tables = require("hh.util.tables")

local frames = {}

---@param all hh.Terminal[]
---@param views table<hh.Client, hh.View>
---@param hands string[]
---@return table
function frames.terminals(all, views, hands)
  local viewers, showing = {}, nil
  for client, view in pairs(views) do
    if not client.closed then
      viewers[view.terminal] = viewers[view.terminal] or {}
      viewers[view.terminal][client.member.name] = true
    end
  end
  local list = tables.map(all, function(terminal)
    local typist = terminal.typist
    showing = terminal.showing and terminal.name or showing
    return {
      name = terminal.name,
      owner = terminal.owner,
      command = terminal.command,
      code = terminal.exit_code,
      root = terminal.account == "root" or nil,
      rows = terminal.rows,
      cols = terminal.cols,
      typist = typist and not typist.closed and typist.member.name or nil,
      viewers = tables.keys(viewers[terminal] or {}),
    }
  end)
  return { _sbx = "terminals", list = list, hands = hands, showing = showing }
end

---@param all hh.Terminal[]
---@param view hh.View
---@return table
function frames.view(all, view)
  return {
    _sbx = "view",
    term = view.terminal.name,
    id = view.terminal.id,
    by = view.by,
    may_type = view.may_type,
    following = view.following,
    overview = view.overview and true,
    fresh = tables.map(all, function(terminal)
      return terminal ~= view.terminal and terminal.outputs > (view.seen[terminal] or 0) and terminal.name or nil
    end),
  }
end

return frames
