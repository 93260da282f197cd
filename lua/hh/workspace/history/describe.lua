-- Words for what a task or an undo did to the workspace.
local Tree = require("hh.workspace.history.tree")
local diff = require("hh.workspace.history.diff")
local json = require("hh.core.frame")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local MOST_NAMED, NAME_BYTES, LIST_BYTES = 20, 200, 256 * 1024
local GAPS = {
  ignored = "ignored",
  large = "over " .. text.size(Tree.LARGE_BYTES),
  git = "a repository's history",
  special = "not a file",
  deep = "its path is too long",
  unreadable = "unreadable",
  older = "moved here from where no checkpoint reaches",
}
local LIMITS = ("Checkpoints do not cover ignored files, files %s, git history, or anything outside the workspace."):format(
  GAPS.large
)

local describe = {}

---@param path string
---@return string
local function name(path)
  return text.brief(diff.quote(path), NAME_BYTES)
end

---@generic T
---@param lead string
---@param items T[]
---@param show fun(item: T): string
---@return string? line nothing if there are no items
local function named(lead, items, show)
  local names = tables.map(table.move(items, 1, MOST_NAMED, 1, {}), show)
  local more = #items > #names and (", and %d more"):format(#items - #names) or ""
  return names[1] and ("%s: %s%s."):format(lead, table.concat(names, ", "), more) or nil
end

---As many paths as a frame can spare room for. One with an escape or a stray byte in it is quoted.
---@param paths string[]
---@return string[]
function describe.paths(paths)
  local room = LIST_BYTES
  return tables.map(paths, function(path)
    if room > 0 then
      path = throttle.clean(path) == path and path or diff.quote(path)
      room = room - #json.encode(path) - 1
      return path
    end
  end)
end

---@param record hh.TaskRecord
---@return string such as "3 files, +12 −4"
function describe.counts(record)
  return ("%s, +%d −%d"):format(text.count(#record.files, "file"), record.added, record.removed)
end

---@param record hh.TaskRecord
---@return string
function describe.lost_repositories(record)
  local lead = ("%s's task %d removed"):format(record.agent, record.task)
  return named(lead, record.repositories, name) .. " No checkpoint holds git history, so /undo cannot bring that back."
end

---What else changed while the task ran.
---@param record hh.TaskRecord
---@return string[] lines
function describe.remarks(record)
  local uncovered = named("Changed, and not covered", record.uncovered, function(item)
    return ("%s (%s)"):format(name(item.path), GAPS[item.gap])
  end)
  return tables.join({ named("Made by someone else meanwhile", record.others, name) }, { uncovered })
end

---@param left hh.Left[]
---@return string? line
function describe.left(left)
  return named("Left alone", left, function(item)
    return ("%s (%s)"):format(name(item.path), item.reason)
  end)
end

---@param record hh.TaskRecord
---@param undone hh.Undone
---@return string
function describe.undone(record, undone)
  local files = named(undone.redone and "Brought back" or "Put back", undone.files, name)
  return table.concat(
    tables.join(
      { files or "Nothing was put back." },
      { describe.left(undone.left) },
      { undone.full and ("Make room on the disk, and /undo %d carries on."):format(record.task) or nil },
      undone.redone and {} or tables.join(describe.remarks(record), { LIMITS })
    ),
    "\n"
  )
end

return describe
