-- A viewer's clipboard, which is written with OSC 52, and only in answer to a key of their own.
local sys = require("hh.core.sys")
local text = require("hh.util.text")
local words = require("hh.ui.draw.words")

local MOST_BYTES = 4 * 1024 * 1024
local PREVIEW_COLUMNS = 60

---@class hh.ui.Clipboard
---@field offered? integer the id of what a program has copied, until it is taken
---@field private entry? hh.ui.Entry the offer, in the chat
---@field private session hh.ui.Session
local Clipboard = {}
Clipboard.__index = Clipboard

---@param session hh.ui.Session
---@return hh.ui.Clipboard
function Clipboard.new(session)
  return setmetatable({ session = session }, Clipboard)
end

---@param copied string
function Clipboard:write(copied)
  local session = self.session
  if #copied > MOST_BYTES then
    return session:tell("warn", ("A copy holds %s at most. Select less."):format(text.size(MOST_BYTES)))
  end
  session.terminal.stream:send(("\27]52;c;%s\7"):format(sys.base64(copied)))
  session:tell("info", ("Sent %s to your clipboard."):format(text.size(#copied)))
end

---Shows an `offer` frame, in place of the last.
---@param frame table
function Clipboard:offer(frame)
  local session = self.session
  local preview = words.cut(words.visible(frame.preview):gsub("\n", "↵"), PREVIEW_COLUMNS)
  local line = "A program in %s copied %s (%s): %s\n%s puts it on your clipboard."
  local lines, size = text.count(frame.lines, "line"), text.size(frame.bytes)
  session.chat:remove(self.entry)
  self.entry = { level = "info", text = line:format(frame.term, lines, size, preview, session:key("take_copy")) }
  self.offered = frame.id
  session.chat:add(self.entry)
end

---@return boolean whether anything was on offer
function Clipboard:take()
  local id = self.offered
  self.offered, self.entry = nil, nil
  if id then
    self.session.client:send({ _sbx = "copy", id = id })
  end
  return id ~= nil
end

return Clipboard
