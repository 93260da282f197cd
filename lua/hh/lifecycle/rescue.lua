-- Reads the rescue copies that hh 0.1.0 stored, as sandboxes that are set aside. Each is a workspace's tar with a
-- note beside it, filed under a room's name alone, so it may be any project's.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local identity = require("hh.lifecycle.identity")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local uv = require("luv")

local VERSION = 1

local rescue = {}

---@class hh.Rescued: hh.KeptSandbox
---@field room string
---@field tar string

---@param path string a tar's
---@return string
local function note_path(path)
  return (path:gsub("%.tar$", ".json"))
end

---@return hh.Rescued[]
function rescue.all()
  local copies = {}
  for _, room in ipairs(fs.list(paths.data("rescue"))) do
    for _, name in ipairs(fs.list(paths.data("rescue", room), "^(.+)%.tar$")) do
      local path = paths.data("rescue", room, name .. ".tar")
      local note = frame.decode(fs.read(note_path(path)) or "")
      if type(note) == "table" and note.version == VERSION and type(note.time) == "number" then
        local copy = { name = "rescue-" .. name, room = room, tar = path, aside = true, rescued = true }
        table.insert(copies, tables.merge(copy, { backend = note.backend, network = note.network, used = note.time }))
      end
    end
  end
  return copies
end

---Those that may be a room's. Every project's default room was called sandbox, so a copy of that name is a
---project's only if it holds a clone of it.
---@param record hh.Record
---@param folder string? the room's `sandbox.repo`
---@return hh.Rescued[]
function rescue.of(record, folder)
  return tables.filter(rescue.all(), function(copy)
    if record.named and copy.room ~= record.name or not (record.named or copy.room:find("^sandbox%-?%d*$")) then
      return false
    end
    local argv = { "tar", "--extract", "--to-stdout", "--occurrence", "--file", copy.tar, "./.git/config" }
    local is_ours = folder and identity.is_clone_of(folder, (process.output(argv, { limit = 1 << 20 })))
    return is_ours or is_ours == nil and (record.named or not folder)
  end)
end

---@param copy hh.KeptSandbox
function rescue.delete(copy)
  local path = assert(copy.tar)
  fs.remove(path)
  fs.remove(note_path(path))
  uv.fs_rmdir(paths.parent(path))
end

return rescue
