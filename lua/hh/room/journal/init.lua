-- What a room remembers from one opening to the next: its chat, and whatever its features keep here.
-- A room that keeps no journal has one all the same, in memory. docs/record.md has the format.
--
-- A database would be a new dependency, and a log alone takes longer to open each day, so each new file comes with the
-- sum of all before it. The audit log is written from the same stream, so secrets are masked in one place.
local Files = require("hh.room.journal.files")
local Recent = require("hh.room.recent")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local tables = require("hh.util.tables")

local REMINDER_SECONDS = 600

---@class hh.Journal
---@field is_kept? boolean it is on disk
---@field opening integer counts the room's openings, from 1
---@field mask fun(value: any): any gives a copy without secrets, if it is kept
---@field private room hh.Room
---@field private chat hh.Recent what the next opening will show
---@field private sections table<string, table<string, any>>
---@field private files? hh.JournalFiles while it is open
---@field private is_used? boolean someone has said something in this opening
---@field private reported? number when the room last heard of a failure
local Journal = {}
Journal.__index = Journal

Journal.USED = "used" -- a file in its folder, without which it holds only hh's own words

---@param room hh.Room
---@return hh.Journal
function Journal.new(room)
  local self = setmetatable({ room = room, opening = 1, chat = Recent.new(), sections = frame.object() }, Journal)
  function self.mask(value)
    return value
  end
  return self
end

---Takes an entry into the state. hh's own greetings and notices were true of their opening alone.
---@private
---@param entry table
function Journal:apply(entry)
  local event = entry.event
  if event == "open" then
    self.opening = entry.opening
  elseif event == "keep" then
    self:kept(entry.section)[entry.key] = entry.value
  elseif (event == "message" or event == "notice") and (entry.task or entry.from and not entry.style) then
    local said = tables.merge({ _chat = event, opening = self.opening }, entry)
    said.event, said.time = nil, nil
    self.chat:add(said)
  end
end

---@private
---@return table
function Journal:state()
  return { opening = self.opening, chat = self.chat.entries, sections = self.sections }
end

---Reads the earlier openings, and writes from now on.
---@param folder string
---@param mask fun(value: any): any
---@return boolean? ok
---@return string? problem
function Journal:open(folder, mask)
  local files = Files.new(folder)
  local state, entries, problem = files:read()
  if not entries then
    return nil, problem
  end
  self:restore(state or { opening = 0, chat = {} }, entries)
  local turned, cause = files:turn(self:state())
  if not turned then
    files:close()
    return nil, cause
  end
  self.files, self.mask, self.is_kept = files, mask, true
  self:add({ event = "open", opening = self.opening })
  self.room.events:on("connect", function(client)
    self:greet(client)
  end)
  return true
end

---@private
---@param state table
---@param entries table[]
function Journal:restore(state, entries)
  self.opening, self.sections = state.opening, state.sections or self.sections
  for _, said in ipairs(state.chat) do
    self.chat:add(said)
  end
  for _, entry in ipairs(entries) do
    self:apply(entry)
  end
  self.opening = self.opening + 1
  for _, said in ipairs(self.chat.entries) do
    self.room.recent:add(said)
  end
end

---@private
---@param client hh.Client
function Journal:greet(client)
  local member = client.member
  if member.proven and not self:kept("members")[member.name] then
    self:keep("members", member.name, self.opening)
  end
  if member.kind == "human" then
    client:notice("info", ("This room keeps its chat and tasks, on %s's machine."):format(self.room.owner))
  end
end

---Whether a member may see something of that opening. Only a proven name is that of one who was here before.
---@param member hh.Member
---@param opening integer? none means this one
---@return boolean
function Journal:shows(member, opening)
  local since = member.proven and self:kept("members")[member.name] or self.opening
  return member.owner or (opening or since) >= since
end

---Writes an entry before the room goes on, so that a SIGKILL loses nothing.
---@param entry table with its `event`, and without secrets
function Journal:add(entry)
  self:apply(entry)
  local files = self.files
  if not files then
    return
  end
  local ok, problem = files:append(entry)
  if ok and files:is_full() then
    ok, problem = files:turn(self:state())
  end
  if ok and not self.is_used and entry.event == "message" and not entry.style then
    self.is_used = fs.write(files.folder .. "/" .. Journal.USED, "")
  end
  if not ok and fiber.now() - (self.reported or -math.huge) >= REMINDER_SECONDS then
    self.reported = fiber.now()
    local words = ("Cannot write the journal: %s. The room goes on, and may forget this part."):format(problem)
    self.room.scope:spawn(self.room.notice, self.room, "error", words) -- members may be hearing something else
  end
end

---Keeps a value for later openings. The feature bounds how many it has.
---@param section string the feature's
---@param key string
---@param value any plain data; nil removes the key
function Journal:keep(section, key, value)
  if value ~= nil then
    value = self.mask(value)
  end
  self:add({ event = "keep", section = section, key = key, value = value })
end

---@param section string
---@return table<string, any> by key, of this opening and earlier ones. Only `keep` may change it.
function Journal:kept(section)
  self.sections[section] = self.sections[section] or frame.object()
  return self.sections[section]
end

function Journal:close()
  if self.files then
    self.files:close()
    self.files = nil
  end
end

return Journal
