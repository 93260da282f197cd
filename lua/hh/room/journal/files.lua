-- A journal's folder. Entries go into numbered files, which are only ever appended to. `state.json` is what the
-- entries before one of those files add up to, so an opening reads the same amount however long the journal is.
local Jsonl = require("hh.util.jsonl")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local stored = require("hh.util.stored")
local tables = require("hh.util.tables")

local VERSION = 1
local FILE_BYTES, MOST_FILES = 256 * 1024, 1024

---@class hh.JournalFiles
---@field folder string
---@field private number integer of the newest file
---@field private file? hh.Jsonl
local Files = {}
Files.__index = Files

---@param folder string
---@return hh.JournalFiles
function Files.new(folder)
  return setmetatable({ folder = folder, number = 0 }, Files)
end

---@private
---@param number integer
---@return string
function Files:path(number)
  return ("%s/%08d.jsonl"):format(self.folder, number)
end

---Without a usable `state.json`, as after a power cut, all the entries are read.
---@return table? state
---@return table[]? entries those that came after it
---@return string? problem
function Files:read()
  local state = stored.read(self.folder .. "/state.json", VERSION, "state")
  local first = math.tointeger(tables.typed(state, "number", "next") or 0.5)
  local numbers, entries = {}, {}
  if first then
    while fs.exists(self:path(first + #numbers)) do
      table.insert(numbers, first + #numbers)
    end
  else
    numbers = tables.map(fs.list(self.folder, "^(%d+)%.jsonl$"), tonumber)
  end
  self.number = numbers[#numbers] or (first or 1) - 1
  for _, number in ipairs(numbers) do
    local bytes, problem = fs.read(self:path(number))
    if not bytes then
      return nil, nil, problem
    end
    for line in bytes:gmatch("([^\n]*)\n?") do
      local entry = frame.decode(line) -- nil for a line that was cut short
      if tables.at(entry, "event") == "file" and entry.version ~= VERSION then
        return nil, nil, ("%s is not of version %d"):format(self:path(number), VERSION)
      end
      entries[#entries + 1] = type(entry) == "table" and entry or nil
    end
  end
  return first and state, entries
end

---Starts the next file.
---@param state table what all the entries so far add up to
---@return boolean? ok
---@return string? problem
function Files:turn(state)
  fs.mkdir(self.folder)
  local file, problem = Jsonl.create(self:path(self.number + 1))
  if not file then
    return nil, problem
  end
  self:close()
  self.file, self.number = file, self.number + 1
  fs.remove(self:path(self.number - MOST_FILES))
  file:append({ event = "file", version = VERSION })
  local summed = { version = VERSION, state = tables.merge(state, { next = self.number }) }
  return fs.write(self.folder .. "/state.json", frame.encode(summed))
end

---@return boolean
function Files:is_full()
  return self.file ~= nil and self.file.size >= FILE_BYTES
end

---@param entry table
---@return boolean? ok
---@return string? problem
function Files:append(entry)
  return assert(self.file):append(entry)
end

function Files:close()
  if self.file then
    self.file:close()
  end
end

return Files
