-- The changes to the allowlist of a room that sleeps. They are kept in order, and made again at each opening on
-- top of the room file's list, so that an edit to that file still counts.
local Allowlist = require("hh.gates.egress.allowlist")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local stored = require("hh.util.stored")
local tables = require("hh.util.tables")

local VERSION = 1
local MOST_CHANGES = 10000

---@param path string
---@return { entry: string, allowed: boolean }[]?
---@return string? problem
local function read(path)
  local changes, problem = stored.read(path, VERSION, "changes")
  if not changes then
    return nil, problem
  end
  for index, change in ipairs(changes) do
    local is_whole = type(change) == "table" and type(change.entry) == "string" and type(change.allowed) == "boolean"
    local entry, fault = Allowlist.parse(is_whole and change.entry or "")
    if not entry then
      local shape = ('change %d is not like {"entry": "example.org", "allowed": true}'):format(index)
      return nil, is_whole and change.entry:find("^@") and fault or shape
    end
  end
  return changes
end

---@param room hh.Room
---@param list hh.Allowlist
---@param path string
---@param earlier? string the label of a `persist` room, under which hh 0.1.0 kept them
---@return string? problem for which the room must not open, since a denial may be lost
return function(room, list, path, earlier)
  local source = earlier and not fs.exists(path) and paths.data("allowlists", earlier .. ".json") or path
  local changes, problem = read(source)
  if not changes then
    return ("cannot read this room's /egress changes in %s: %s. Mend the file, or delete it."):format(source, problem)
  end
  for _, change in ipairs(changes) do
    list:add(assert(Allowlist.parse(change.entry)), change.allowed)
  end
  if changes[1] then
    room:notice("info", "Earlier changes to the allowlist still hold. /egress shows the list.")
  end
  room.events:on("allowlist", function(event)
    local others = tables.filter(changes, function(change)
      return change.entry ~= event.entry or change.allowed ~= event.allowed
    end)
    local written, cause = nil, ("%s has %d changes already"):format(path, MOST_CHANGES) ---@type boolean?, string?
    if #others < MOST_CHANGES then
      changes = tables.join(others, { { entry = event.entry, allowed = event.allowed } })
      written, cause = stored.write(path, VERSION, "changes", changes)
    end
    if not written then
      room:tell_owner("warn", ("The change for %s lasts only until the room closes: %s."):format(event.entry, cause))
    end
  end)
end
