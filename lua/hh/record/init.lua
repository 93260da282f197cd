-- The record of a room: an audit log and a cast of each terminal. docs/record.md has their formats.
local Cast = require("hh.record.cast")
local File = require("hh.record.file")
local Secrets = require("hh.record.secrets")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")
local uv = require("luv")

local VERSION = 1
local REMINDER_SECONDS = 600
local CAST_LIMIT = 1024 * 1024 * 1024 -- so that a busy screen cannot take the log's disk
local TEXT_LIMIT, DEPTH_LIMIT = 64 * 1024, 8 -- of each value in the log

---@class hh.Record
---@field package secrets hh.Secrets
---@field package cast hh.Cast main's
---@field package others table<hh.Terminal, { file: hh.RecordFile, cast: hh.Cast }>
---@field private casts integer how many others there have been
---@field private cast_bytes integer of them all
---@field private room hh.Room
---@field private listening hh.Closable[]
---@field private files { log: hh.RecordFile, cast: hh.RecordFile }
---@field private reported table<hh.RecordFile, number> when the room last heard of its failure
local Record = {}
Record.__index = Record

---@param stem string
---@return { log: hh.RecordFile, cast: hh.RecordFile }?
---@return string? problem
local function create_files(stem)
  local number, name = 1, stem
  while uv.fs_lstat(name .. ".jsonl") or uv.fs_lstat(name .. ".cast") do
    number = number + 1
    name = stem .. "-" .. number
  end
  local log, problem = File.create(name .. ".jsonl")
  if not log then
    return nil, problem
  end
  local cast, cause = File.create(name .. ".cast")
  if not cast then
    log:close()
    return nil, cause
  end
  return { log = log, cast = cast }
end

---@param room hh.Room
---@param terminals hh.Terminals
---@param admission hh.Admission
---@param folder string
---@return hh.Record?
---@return string? problem
function Record.open(room, terminals, admission, folder)
  local made, problem = fs.mkdir(folder)
  local files
  if made then
    files, problem = create_files(("%s/%s-%s"):format(folder, room.name, os.date("!%Y%m%dT%H%M%SZ")))
  end
  if not files then
    return nil, problem
  end
  local self =
    setmetatable({ room = room, files = files, reported = {}, others = {}, casts = 0, cast_bytes = 0 }, Record)
  self.secrets = Secrets.new(room, admission)
  self:log("open", { version = VERSION, hh = sys.version, room = room.name, owner = room.owner })
  self.cast = self:start_cast(terminals.main, files.cast)
  ---@param terminal hh.Terminal
  ---@return hh.Cast?
  local function cast_of(terminal)
    return terminal == terminals.front and self.cast or tables.at(self.others, terminal, "cast")
  end
  self.listening = {
    room.events:on("conversation", function(conversation)
      self.secrets:add_conversation(conversation)
    end),
    room.events:on("sandbox", function(status)
      if status.state == "starting" then
        self.cast:clear()
      end
    end),
    terminals.events:on("output", function(terminal, bytes)
      local cast = cast_of(terminal)
      if cast then
        cast:output(bytes)
      end
    end),
    terminals.events:on("layout", function(terminal)
      local cast = cast_of(terminal)
      if cast then
        cast:layout(terminal)
      end
    end),
    terminals.events:on("opened", function(terminal)
      if terminal ~= terminals.front then
        self:add(terminal)
      end
    end),
    terminals.events:on("closed", function(terminal)
      self:remove(terminal)
    end),
  }
  return self
end

---@package
---@param terminal hh.Terminal
---@param file hh.RecordFile
---@return hh.Cast
function Record:start_cast(terminal, file)
  return Cast.new(self.room, terminal, self.secrets, function(line)
    if self.cast_bytes >= CAST_LIMIT then
      return self:report(self.files.cast, "the casts have reached their limit of " .. text.size(CAST_LIMIT))
    end
    local before = file.size
    local written = self:append(file, line)
    self.cast_bytes = self.cast_bytes + file.size - before
    return written
  end)
end

---Gives a further terminal a cast of its own, in a folder beside the log.
---@package
---@param terminal hh.Terminal
function Record:add(terminal)
  self.casts = self.casts + 1
  local folder = self.files.cast.path:gsub("%.cast$", "")
  local name = ("%03d-%s.cast"):format(self.casts, terminal.name:gsub("/", "_"))
  fs.mkdir(folder)
  local file, problem = File.create(folder .. "/" .. name)
  if not file then
    return self:report(self.files.cast, problem --[[@as string]])
  end
  self.others[terminal] = { file = file, cast = self:start_cast(terminal, file) }
  self:log("cast", { name = terminal.name, file = name })
end

---@package
---@param terminal hh.Terminal
function Record:remove(terminal)
  local other = self.others[terminal]
  if other then
    self.others[terminal] = nil
    other.cast:close()
    other.file:close()
  end
end

---Tells the room that a file is failing, and reminds it now and then.
---@package
---@param file hh.RecordFile
---@param problem string
function Record:report(file, problem)
  if fiber.now() - (self.reported[file] or -math.huge) >= REMINDER_SECONDS then
    self.reported[file] = fiber.now()
    local message = ("Cannot write %s: %s. The room goes on, and the record has a gap."):format(file.path, problem)
    -- Not at once, since members may be in the middle of hearing something else.
    self.room.scope:spawn(self.room.notice, self.room, "error", message)
  end
end

---@package
---@param file hh.RecordFile
---@param line table
---@return boolean? ok
function Record:append(file, line)
  local ok, problem = file:append(line)
  if not ok then
    self:report(file, problem --[[@as string]])
  end
  return ok
end

---A copy that is fit for the log: plain data, bounded, without secrets.
---@private
---@param value any
---@param depth integer
---@return any
function Record:fit(value, depth)
  if type(value) == "string" then
    local kept, dropped = throttle.cut(self.secrets:mask(value), TEXT_LIMIT)
    return dropped > 0 and ("%s[%d more bytes]"):format(kept, dropped) or kept
  elseif type(value) == "table" and depth < DEPTH_LIMIT then
    local copy = {}
    for key, item in pairs(value) do
      copy[self:fit(key, depth)] = self:fit(item, depth + 1)
    end
    return copy
  elseif type(value) == "boolean" or type(value) == "number" and math.abs(value) < math.huge then
    return value
  end
  return "[left out]"
end

---@param event string
---@param fields table
function Record:log(event, fields)
  local line, file = self:fit(fields, 0), self.files.log
  local seconds, micros = uv.gettimeofday()
  line._chat, line._sbx, line._ai, line.ts = nil, nil, nil, nil
  line.event, line.lost = event, file.lost > 0 and file.lost or nil
  line.time = ("%s.%03dZ"):format(os.date("!%Y-%m-%dT%H:%M:%S", seconds), micros // 1000)
  self:append(file, line)
end

function Record:close()
  for _, subscription in ipairs(self.listening) do
    subscription.close()
  end
  for terminal in pairs(self.others) do
    self:remove(terminal)
  end
  self.cast:close()
  self:log("close", {})
  self.files.cast:close()
  self.files.log:close()
end

return Record
