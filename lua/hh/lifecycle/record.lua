-- What hh knows of a room between its openings: whose it is, and which sandboxes it keeps. Each record is a folder
-- under rooms/ in the data folder. Whoever holds its lock may change it.
local Journal = require("hh.room.journal")
local Lock = require("hh.util.lock")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local ownership = require("hh.sandbox.ownership")
local paths = require("hh.util.paths")
local stored = require("hh.util.stored")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local VERSION = 1

---A sandbox that a room keeps. It is stopped where it ran, unless it has a `snapshot` or a `tar`.
---@class hh.KeptSandbox
---@field name string as in its spec
---@field listed? string as its backend lists it
---@field backend string
---@field place? table the options that say where it is
---@field machine? string
---@field network hh.Network
---@field settings? table<string, string> the room file's when it was made; see hh.lifecycle.settings
---@field recipe? string what it was last provisioned with
---@field memo? table its backend's
---@field notes? table
---@field used number when it last started or stopped
---@field running? boolean it has not been stopped: it is in use, or its room or its link was lost
---@field lost? boolean it went while it held the newest work. What runs under its name has yet to get that from the history
---@field aside? boolean the room no longer uses it
---@field snapshot? string the label of its copy, on a backend that cannot stop one
---@field tar? string the path of its workspace's copy, on a backend that can neither stop nor save one
---@field fetched? number when its git work last went to the project, if it has not run since
---@field fetched_to? string the mark of the repository that it went to
---@field unfetched? string[] the git work that stayed behind then
---@field rescued? boolean it is a rescue copy, and in no record

---@class hh.Record
---@field id? string its folder's name; none for a script's room, whose record is never written
---@field name string the room's
---@field named? boolean the room file gives that name
---@field file? string the room file's name, without its folder; none for the default room
---@field project? string the folder that the room belongs to: its repository, or else its room file's
---@field mark? string tells that folder from any other, wherever it moves
---@field commits? string[] some that its repository had
---@field sleeps? boolean the room wakes its sandbox, and does not start anew
---@field sandboxes hh.KeptSandbox[]
---@field forks hh.KeptFork[]
---@field agents table<string, hh.AgentOptions> those that were started in the room
---@field first_answer? hh.FirstAnswer
---@field starting? { backend: string, place?: table } a launch that has not ended
local Record = {}
Record.__index = Record

---@param fields table
---@return hh.Record
local function from(fields)
  return setmetatable(tables.merge({ sandboxes = {}, forks = {}, agents = frame.object() }, fields), Record)
end

---@param name string
---@param is_kept boolean
---@return hh.Record
function Record.new(name, is_kept)
  return from({ name = name, id = is_kept and ("%s-%s"):format(ownership.handle(name), text.token(4)) or nil })
end

---@param id string
---@return hh.Record? nil without a problem if there is none
---@return string? problem
function Record.read(id)
  local path = paths.data("rooms", id, "room.json")
  local fields, problem = stored.read(path, VERSION, "room")
  if fields and not next(fields) then
    return nil
  elseif not (fields and type(fields.name) == "string" and type(fields.sandboxes) == "table") then
    return nil, ("Cannot read %s: %s. Its sandboxes count as left behind."):format(path, problem or "it names no room")
  end
  return (from(tables.merge(fields, { id = id })))
end

---@return hh.Record[]
---@return string[] problems with those that cannot be read
function Record.all()
  local problems = {}
  local records = tables.map(fs.list(paths.data("rooms"), "^.+%-%x+$"), function(id)
    local record, problem = Record.read(id)
    problems[#problems + 1] = problem
    return record
  end)
  return records, problems
end

---@param ... string
---@return string a path in its folder
function Record:path(...)
  return paths.data("rooms", assert(self.id), ...)
end

---@return string the file that is held while the room is open. Its sandboxes carry this path
function Record:lock_path()
  return self.id and self:path("lock") or paths.lock(self.name)
end

---@return boolean
function Record:is_open()
  return Lock.held(self:lock_path())
end

---@return hh.KeptSandbox[] its sandboxes, and then its forks
function Record:kept()
  return tables.join(self.sandboxes, self.forks)
end

---@return hh.KeptSandbox? the sandbox that the room uses, or would wake
function Record:current()
  return tables.first(self.sandboxes, function(kept)
    return not kept.aside
  end)
end

---@return boolean? ok
---@return string? problem
function Record:save()
  if not self.id then
    return true
  end
  local fields = tables.merge(self)
  fields.id = nil
  return stored.write(self:path("room.json"), VERSION, "room", fields)
end

---@return string? the folder of the room's `plugin.store`s, if its name is its project's alone
function Record:own_stores()
  return self.sleeps and not self.named and paths.data("plugins", self.name) or nil
end

---@return boolean whether the room would open just the same without it
function Record:is_empty()
  local stores = self:own_stores()
  local has_files = fs.exists(self:path("allowlist.json"))
    or fs.exists(self:path("invites.json"))
    or fs.exists(self:path("journal", Journal.USED))
    or stores and fs.exists(stores)
  return not (
    self.sandboxes[1]
    or self.forks[1]
    or self.starting
    or next(self.agents)
    or self.first_answer
    or has_files
  )
end

function Record:delete()
  local stores = self:own_stores()
  if stores then
    fs.remove(stores)
  end
  fs.remove(self:path())
end

return Record
