-- The record of a room: an audit log and a cast of each terminal. docs/record.md has their formats.
local Cast = require("hh.record.cast")
local Jsonl = require("hh.util.jsonl")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local VERSION = 1
local REMINDER_SECONDS = 600
local CAST_LIMIT = 1024 * 1024 * 1024 -- so that a busy screen cannot take the log's disk

---@class hh.Recording
---@field package stream hh.EntryStream
---@field package cast hh.Cast main's
---@field package others table<hh.Terminal, { file: hh.Jsonl, cast: hh.Cast }>
---@field private casts integer how many others there have been
---@field private cast_bytes integer of them all
---@field private room hh.Room
---@field private listening hh.Closable[]
---@field private files { log: hh.Jsonl, cast: hh.Jsonl }
---@field private reported table<hh.Jsonl, number> when the room last heard of its failure
local Record = {}
Record.__index = Record

---@param stem string
---@return { log: hh.Jsonl, cast: hh.Jsonl }?
---@return string? problem
local function create_files(stem)
  local number, name = 1, stem
  while uv.fs_lstat(name .. ".jsonl") or uv.fs_lstat(name .. ".cast") do
    number = number + 1
    name = stem .. "-" .. number
  end
  local log, problem = Jsonl.create(name .. ".jsonl")
  if not log then
    return nil, problem
  end
  local cast, cause = Jsonl.create(name .. ".cast")
  if not cast then
    log:close()
    return nil, cause
  end
  return { log = log, cast = cast }
end

---@param room hh.Room
---@param terminals hh.Terminals
---@param stream hh.EntryStream
---@param folder string
---@return hh.Recording?
---@return string? problem
function Record.open(room, terminals, stream, folder)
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
  self.stream = stream
  self:log("open", { version = VERSION, hh = sys.version, room = room.name, owner = room.owner })
  self.cast = self:start_cast(terminals.main, files.cast)
  ---@param terminal hh.Terminal
  ---@return hh.Cast?
  local function cast_of(terminal)
    return terminal == terminals.front and self.cast or tables.at(self.others, terminal, "cast")
  end
  self.listening = {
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
---@param file hh.Jsonl
---@return hh.Cast
function Record:start_cast(terminal, file)
  return Cast.new(self.room, terminal, self.stream.secrets, function(line)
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
  local file, problem = Jsonl.create(folder .. "/" .. name)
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
---@param file hh.Jsonl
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
---@param file hh.Jsonl
---@param line table
---@return boolean? ok
function Record:append(file, line)
  local ok, problem = file:append(line)
  if not ok then
    self:report(file, problem --[[@as string]])
  end
  return ok
end

---@private
---@param entry table
function Record:write(entry)
  local file = self.files.log
  local line = tables.merge(entry, { lost = file.lost > 0 and file.lost or nil })
  line.ts = nil
  self:append(file, line)
end

---@param event string
---@param fields table
function Record:log(event, fields)
  self:write(self.stream:entry(event, fields))
end

---Logs all that happens in the room from now on.
function Record:follow()
  table.insert(
    self.listening,
    self.stream:read(function(entry)
      self:write(entry)
    end)
  )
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
