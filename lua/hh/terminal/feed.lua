-- A frame client's terminal: repaints as `data` frames, at the pace that it can take.
local fiber = require("hh.async.fiber")
local sys = require("hh.core.sys")
local term = require("hh.core.term")

---Runs until cancelled.
---@param views hh.Views
---@param client hh.Client
---@param stream hh.Stream
return function(views, client, stream)
  local view = views:of(client)
  if not view then
    return
  end
  local painter <close> = term.painter()
  local painted, rows, cols = view.terminal, 0, 0
  local viewer <close> = views:paint(client, stream, function()
    local terminal = view.terminal
    if terminal ~= painted then
      painted = terminal
      painter:forget()
    end
    local bytes = painter:paint(terminal.screen)
    if bytes ~= "" then
      local frame = { _sbx = "data", b64 = sys.base64(bytes), term = view.chosen and terminal.name or nil }
      if terminal.rows ~= rows or terminal.cols ~= cols then
        rows, cols = terminal.rows, terminal.cols
        frame.rows, frame.cols = rows, cols
      end
      client:deliver(frame)
    end
  end)
  if view.terminal.outputs > 0 or view.terminal:running() then
    viewer:refresh()
  end
  fiber.forever()
end
