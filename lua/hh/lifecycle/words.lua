-- What the owner is told of kept sandboxes, and asked before one is deleted.
local fs = require("hh.util.fs")
local identity = require("hh.lifecycle.identity")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local words = {}

---@param time number
---@return string such as "2026-06-07 14:05"
function words.date(time)
  return tostring(os.date("%F %H:%M", math.floor(time)))
end

---@param kept hh.KeptSandbox
---@return string
function words.title(kept)
  return ("%s (%s, last used %s)"):format(kept.name, kept.backend, words.date(kept.used))
end

---@param kept hh.KeptSandbox
---@return string
local function contents(kept)
  return kept.tar and "its workspace" or "its workspace, homes and installed packages"
end

---What deleting a sandbox would lose.
---@param record hh.Record?
---@param kept hh.KeptSandbox?
---@return string sentences
function words.at_stake(record, kept)
  if not (record and kept and kept.fetched) or kept.running then
    local unknown = "hh knows of no copy of %s as they are now."
    return kept and kept.tar and "hh knows of no other copy of its workspace." or unknown:format(contents(kept or {}))
  elseif not kept.fetched_to or identity.repository_mark(record.project) ~= kept.fetched_to then
    local gone = "Its branches were fetched to a repository that is no longer at %s. hh knows of no other copy of %s."
    return gone:format(record.project, contents(kept))
  end
  local only_here =
    tables.join({ kept.tar and "ignored files" or "ignored files, homes and installed packages" }, kept.unfetched or {})
  local fetched = "Its branches and uncommitted work were fetched to %s on %s. These exist nowhere else: %s."
  return fetched:format(record.project, words.date(kept.fetched), table.concat(only_here, "; "))
end

---What deleting a room would lose beside its sandboxes.
---@param record hh.Record
---@return string? a sentence
function words.belongings(record)
  local stores = record:own_stores()
  local held = tables.join(
    { fs.exists(record:path("journal")) and "journal of chat and tasks" or nil },
    { fs.exists(record:path("allowlist.json")) and "/egress changes" or nil },
    { fs.exists(record:path("invites.json")) and "invites" or nil },
    { next(record.agents) and "agents" or nil },
    { stores and fs.exists(stores) and "plugins' stores" or nil }
  )
  return held[1] and ("This deletes the room's %s."):format(table.concat(held, ", "))
end

---What has become of a sandbox that the room keeps.
---@param record hh.Record
---@param kept hh.KeptSandbox
---@return string
function words.kept(record, kept)
  if kept.aside then
    return ("The sandbox is set aside as %s, with %s. In this room, /sbx restore brings it back."):format(
      kept.name,
      contents(kept)
    )
  end
  local way = record.project and not record.file and ("`hh %s`"):format(record.project) or "Opening the room"
  return ("The sandbox is asleep, with %s. %s wakes it."):format(contents(kept), way)
end

---The same for one that its backend no longer has.
---@param kept hh.KeptSandbox
---@return string
function words.gone(kept)
  local gone = "%s is gone: %s no longer lists it. %s starts a new one, with whatever hh has copied of it."
  return gone:format(kept.name, kept.backend, kept.aside and "/sbx restore" or "The next opening")
end

---@param keys string[] of the room file's `sandbox`
---@return string
function words.changed(keys)
  local named = tables.map(keys, function(key)
    return "sandbox." .. key
  end)
  return ("The room file has changed since this sandbox was made: %s."):format(table.concat(named, ", "))
end

---@param bytes integer
---@param aside integer how many are set aside
---@return string
function words.space(bytes, aside)
  return ("hh keeps %s in sandboxes that are not in use, and %s set aside. `hh ls` lists them, and `hh clean` and %s"):format(
    text.size(bytes),
    aside == 1 and "1 is" or aside .. " are",
    "`hh rm` free the space."
  )
end

return words
