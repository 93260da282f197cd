-- Calls a viewer who is not looking: by the terminal's title, its bell, and a desktop notification.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local QUIET_SECONDS = 2 -- between a key or a ring, and the next ring
-- OSC 9 is the notification that most terminals know. One that knows both would show two.
local KNOWS_OSC_777 = { rxvt = true, foot = true, konsole = true }
local INERT = { [";"] = ",", ["<"] = "‹" } -- one would end a field, and desktops read the other as markup
local HAS_NO_TITLE = { dumb = true, vt = true, linux = true, ansi = true }

---@class hh.ui.Bell
---@field private session hh.ui.Session
---@field private family string the first word of TERM
---@field private unseen? table the latest `attention` frame since the viewer's last key
---@field private questions table[] the `attention` frames of the open ones
---@field private title? string as last sent
---@field private ringer? hh.Fiber
---@field private rang number
local Bell = {}
Bell.__index = Bell

---@param session hh.ui.Session
---@return hh.ui.Bell
function Bell.new(session)
  local family = (session.terminal.term or ""):match("^%l*")
  return setmetatable({ session = session, family = family, questions = {}, rang = -math.huge }, Bell)
end

---The title holds names and hh's own words alone, since some terminals can be made to type theirs.
---@return string bytes for the next paint, if it has changed
function Bell:new_title()
  local call = self.questions[1] or self.unseen
  local title = ("%s%s · hh"):format(call and "● " .. call.title .. " · " or "", self.session.room.name)
  if title == self.title or HAS_NO_TITLE[self.family] then
    return ""
  end
  self.title = title
  return ("\27]2;%s\7"):format(title)
end

---@private
---@param call table its text is one line, with no control character
function Bell:ring(call)
  local stream = self.session.terminal.stream
  stream:drain() -- so that rings do not pile up for a terminal that takes nothing
  -- hh's words come first, since OSC 9 has other meanings when a number does.
  local title = ("hh %s: %s"):format(self.session.room.name, call.title)
  local words = call.text:gsub("[;<]", INERT)
  local form = KNOWS_OSC_777[self.family] and "\27]777;notify;%s;%s\7" or "\27]9;%s. %s\7"
  self.rang = fiber.now()
  stream:send((HAS_NO_TITLE[self.family] and "" or form:format(title, words)) .. "\7")
end

---@param call table an `attention` frame
function Bell:call(call)
  local session = self.session
  local typed_at = session.touched and session.typed_at or -math.huge
  if call.id then
    table.insert(self.questions, call)
  elseif fiber.now() - typed_at < QUIET_SECONDS then
    return -- they are looking, and nothing waits for them
  end
  self.unseen = call
  if self.ringer then
    self.ringer:cancel()
  end
  self.ringer = session.scope:spawn(function()
    fiber.sleep(math.max(typed_at, self.rang) + QUIET_SECONDS - fiber.now())
    if self.unseen then
      self:ring(self.unseen)
    end
  end)
end

---@param id integer a question that no longer waits for this viewer
function Bell:withdraw(id)
  self.questions = tables.filter(self.questions, function(call)
    return call.id ~= id
  end)
  if self.unseen and self.unseen.id == id then
    self.unseen = self.questions[#self.questions]
  end
end

---The viewer has pressed a key.
function Bell:seen()
  if self.unseen then
    self.unseen = nil
    self.session:changed()
    self.session.client:send({ _room = "seen" })
  end
end

return Bell
