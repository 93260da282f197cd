-- Words for what a task or an undo did to the workspace.
local Record = require("hh.workspace.history.record")
local diff = require("hh.workspace.history.diff")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local job = require("hh.workspace.history.edits.job")
local json = require("hh.core.frame")
local lists = require("hh.workspace.history.lists")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local undo = require("hh.workspace.history.edits.undo")

local MOST_NAMED, NAME_BYTES, LIST_BYTES = 20, 200, 256 * 1024
local GAPS = {
  ignored = "ignored",
  large = "over " .. text.size(entry.LARGE_BYTES),
  special = "not a file",
  deep = "its path is too long",
  unreadable = "unreadable",
  older = "moved here from where no checkpoint reaches",
}
local LIMITS = ("Checkpoints do not cover ignored files, files %s, or anything outside the workspace."):format(
  GAPS.large
)

local describe = {}

---@param path string
---@return string
local function name(path)
  return text.brief(diff.quote(path), NAME_BYTES)
end

---@param item { path: string, gap?: hh.Gap, reason?: string }
---@return string
local function with_reason(item)
  local reason = item.gap or item.reason
  return ("%s (%s)"):format(name(item.path), GAPS[reason] or reason)
end

---@param lead string
---@param items any[]
---@param show? fun(item: any): string for items that are not paths
---@return string? line nothing if there are no items
local function named(lead, items, show)
  local names = tables.map(tables.head(items, MOST_NAMED), show or name)
  local more = #items > #names and (", and %d more"):format(#items - #names) or ""
  return names[1] and ("%s: %s%s."):format(lead, table.concat(names, ", "), more) or nil
end

---As many paths as a frame can spare room for. One with an escape or a stray byte in it is quoted.
---@param paths string[]
---@return string[]
function describe.paths(paths)
  local room = LIST_BYTES
  return lists.map(paths, function(path)
    if room > 0 then
      path = diff.shown(path)
      room = room - #json.encode(path) - 1
      return path
    end
  end)
end

---@param files integer
---@param lines { added: integer, removed: integer }
---@return string such as "3 files, +12 −4"
function describe.counts(files, lines)
  return ("%s, +%d −%d"):format(text.count(files, "file"), lines.added, lines.removed)
end

---@param record hh.TaskRecord
---@return string?
function describe.lost_repositories(record)
  local removed = named(("%s's task %d removed"):format(record.agent, record.task), record:summarize().repositories)
  return removed and ("%s /undo %d brings that back, with its commits."):format(removed, record.task)
end

---@param uncovered { path: string, gap: hh.Gap }[]
---@return string?
function describe.uncovered(uncovered)
  return named("Changed, and not covered", uncovered, with_reason)
end

---What a task's diff does not say.
---@param record hh.TaskRecord
---@return string[] lines
function describe.remarks(record)
  local summary = record:summarize()
  return tables.join(
    { named("Uncertain, as someone else may have written meanwhile", summary.uncertain) },
    { named("In several parts, without what others wrote in between", summary.interleaved) },
    { named("Made by someone else meanwhile", summary.others) },
    { named("Changed in git", summary.repositories[1] and summary.repositories or summary.refs) },
    { describe.uncovered(summary.uncovered) }
  )
end

---@param lead string
---@param left hh.Left[]
---@return string? line
function describe.left(lead, left)
  return named(lead, left, with_reason)
end

---@param steps hh.Change[]
---@return string[] the files among them that are in no .git
function describe.files(steps)
  return lists.map(steps, function(step)
    return job.concerns_file(step) and not Record.repository_of(step.path) and step.path or nil
  end)
end

---@param record hh.TaskRecord
---@param undone hh.Undone
---@return string
function describe.undone(record, undone)
  local written, deleted, in_git, remade, share = {}, {}, {}, nil, fiber.sharing()
  for _, step in ipairs(undone.steps) do
    share()
    local git = Record.repository_of(step.path)
    if git == step.path .. "/" then
      remade, in_git[#in_git + 1] = git, step.path
    elseif job.concerns_file(step) and (not git or git ~= remade and Record.is_ref(step.path)) then
      table.insert(git and in_git or step.after and step.after.content and written or deleted, step.path)
    end
  end
  local done = tables.join(
    { named(undone.redone and "Changed again" or "Put back", written) },
    { named("Deleted", deleted) },
    { named(undone.redone and "Changed again in git" or "Put back in git", in_git) }
  )
  local again = ("/%s %d"):format(undone.redone and "redo" or "undo", record.task)
  local cure = undone.full and ("Make room on the disk, and %s carries on."):format(again)
    or undone.left[1] and ("%s tries those again."):format(again)
  if tables.find(tables.pluck(undone.left, "reason"), undo.UNCERTAIN) then
    cure = ("/diff %d shows the uncertain files, and %s yes takes them back too."):format(record.task, again)
  end
  return table.concat(
    tables.join(
      done[1] and done or { "Nothing was changed." },
      { describe.left("Left alone", undone.left) },
      { cure or nil },
      undone.redone and {} or tables.join({ describe.uncovered(record:summarize().uncovered) }, { LIMITS })
    ),
    "\n"
  )
end

---@param result hh.JobResult
---@return string
function describe.finished(result)
  local what = result.task and ("the %s of task %d"):format(result.kind, result.task) or "the " .. result.kind
  local outcome = (result.stuck or result.kind == "rollback") and "It could not be finished, and is taken back."
    or "It is finished now."
  local said = { ("hh was cut short in %s. %s"):format(what, outcome), describe.left("Left alone", result.left) }
  return table.concat(said, " ")
end

return describe
