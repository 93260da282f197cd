-- A journal's folder. Entries go into numbered files, which are only ever appended to. `state.json` is what the
-- entries before one of those files add up to, so an opening reads the same amount however long the journal is.
local Jsonl = require("hh.util.jsonl")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local VERSION = 1
local FILE_BYTES, MOST_FILES = 256 * 1024, 1024

---@param head string the JSON of an object, without its last brace
---@return string
local function ending_of(head)
  return (',"sum":"%s"}'):format(text.hex(sys.sha256(head):sub(1, 4)))
end

local ENDING_BYTES = #ending_of("")

---Features take what they kept on trust, so damage that leaves valid JSON must be found here.
---@param value table
---@return string json that ends with a checksum
local function encode(value)
  local head = frame.encode(value):sub(1, -2)
  return head .. ending_of(head)
end

---@param json string
---@return table? value unless it was cut short or damaged
local function decode(json)
  local head = json:sub(1, -ENDING_BYTES - 1)
  return json:sub(-ENDING_BYTES) == ending_of(head) and frame.decode(head .. "}") or nil
end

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
  local summed = decode(fs.read(self.folder .. "/state.json") or "")
  local state = summed and summed.version == VERSION and summed.state or nil
  local first = state and state.next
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
    local head = frame.decode(bytes:match("^[^\n]*"))
    if tables.at(head, "event") == "file" and head.version ~= VERSION then
      return nil, nil, ("%s is not of version %d"):format(self:path(number), VERSION)
    end
    for line in bytes:gmatch("[^\n]+") do
      entries[#entries + 1] = decode(line)
    end
  end
  return state, entries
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
  self:append({ event = "file", version = VERSION })
  local summed = { version = VERSION, state = tables.merge(state, { next = self.number }) }
  return fs.write(self.folder .. "/state.json", encode(summed))
end

---@return boolean
function Files:is_full()
  return self.file ~= nil and self.file.size >= FILE_BYTES
end

---@param entry table
---@return boolean? ok
---@return string? problem
function Files:append(entry)
  return assert(self.file):append(encode(entry))
end

function Files:close()
  if self.file then
    self.file:close()
  end
end

return Files
