-- Keys and values that outlast hh, as a log of changes. What is set between two commits is read back whole or not
-- at all. A ledger without a file keeps nothing.
local Disk = require("hh.workspace.history.store.disk")
local fiber = require("hh.async.fiber")
local sys = require("hh.core.sys")

local HEADER, BLOCK_BYTES, SPARE_BYTES = "hh ledger 1\n", 32 * 1024, 1024 * 1024
local BLOCK, BLOCK_HEAD_BYTES = "<I4c8", 12 -- a size and a checksum; then whether it ends a commit, and the pairs

---@class hh.Ledger
---@field private file? hh.DiskFile
---@field private pending table<string, string> an empty value deletes its key
---@field private live integer bytes that the file had when it last held no outdated value
local Ledger = {}
Ledger.__index = Ledger

---@return hh.Ledger
function Ledger.new()
  return setmetatable({ pending = {}, live = 0 }, Ledger)
end

---@param file hh.DiskFile
---@return table<string, string> values
---@return integer size of the whole commits
local function read(file)
  local values, blocks, at, good, share = {}, {}, #HEADER, #HEADER, fiber.sharing()
  while at + BLOCK_HEAD_BYTES < file.size do
    local size, sum = BLOCK:unpack(file:read(at, BLOCK_HEAD_BYTES))
    local block = file:read(at + BLOCK_HEAD_BYTES, math.min(size, file.size - at))
    if sys.sha256(block):sub(1, #sum) ~= sum then
      break
    end
    at, blocks[#blocks + 1] = at + BLOCK_HEAD_BYTES + size, block
    if block:byte() == 1 then
      for _, pairs_of in ipairs(blocks) do
        local position = 2
        while position <= #pairs_of do
          local key, value, after = string.unpack("<s4s4", pairs_of, position)
          values[key], position = value ~= "" and value or nil, after
        end
        share()
      end
      blocks, good = {}, at
    end
    share()
  end
  return values, good
end

---@param file hh.DiskFile
---@param values table<string, string>
---@return string? problem
local function write(file, values)
  local parts, size, share, start, is_whole = {}, 0, fiber.sharing(), file.size, false
  local _ <close> = fiber.defer(function()
    return is_whole or file:cut(start)
  end)
  ---@param mark string
  ---@return string? problem
  local function flush(mark)
    local block = mark .. table.concat(parts)
    parts, size = {}, 0
    return file:append(BLOCK:pack(#block, sys.sha256(block):sub(1, 8)) .. block)
  end
  for key, value in pairs(values) do
    parts[#parts + 1], size = string.pack("<s4s4", key, value), size + #key + #value
    if size > BLOCK_BYTES then
      local problem = flush("\0")
      if problem then
        return problem
      end
      share()
    end
  end
  local problem = flush("\1")
  is_whole = not problem
  return problem
end

---@param path string
---@return table<string, string>? values
---@return string? problem
function Ledger:open(path)
  local file, problem = Disk.open(path, HEADER)
  if not file then
    return nil, problem
  end
  self.file = file
  local values, size = read(file)
  file:cut(size)
  local share = fiber.sharing()
  for key, value in pairs(values) do
    self.live = self.live + #key + #value + 8
    share()
  end
  return values
end

---@param key string
---@param value string?
function Ledger:set(key, value)
  if self.file then
    self.pending[key] = value or ""
  end
end

---Nothing may be set meanwhile. After a failure, the next commit has these changes too.
---@return string? problem
function Ledger:commit()
  local file = self.file
  if not (file and next(self.pending)) then
    return nil
  end
  local problem = write(file, self.pending)
  if not problem then
    self.pending = {}
  end
  return problem
end

---Waits for the disk, and drops the outdated values if they may have come to outweigh the others by far.
---@param is_passing? boolean much of what it holds is about to be deleted, so it is too soon for that
function Ledger:sync(is_passing)
  local file = self.file
  if file and not is_passing and file.size > 4 * self.live + SPARE_BYTES then
    self.file = file:replace(HEADER, function(new)
      return write(new, (read(file)))
    end) or file
    self.live = self.file.size
  end
  if self.file then
    self.file:sync()
  end
end

function Ledger:close()
  if self.file then
    self.file:close()
  end
  self.file = nil
end

return Ledger
