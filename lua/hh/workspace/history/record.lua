-- What one task did to the workspace: its own edits, path by path, and the changes that it cannot answer for.
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local json = require("hh.core.frame")
local sorted = require("hh.workspace.history.sorted")
local tables = require("hh.util.tables")

local KEPT_FIELDS = { "task", "agent", "serial", "open", "calls", "crowded", "since", "failed", "added", "removed" }

---@class hh.Change
---@field path string relative to the workspace
---@field before? hh.FileEntry
---@field after? hh.FileEntry
---@field uncertain? boolean

---Changes to one path that nobody else's came between. Each is a packed entry, or false for none.
---@class hh.Segment
---@field before string|false
---@field after string|false
---@field kept string|false how much of it stands: `after` at first, and `before` once it is undone

---@class hh.Edit
---@field path string
---@field segments hh.Segment[] oldest first
---@field uncertain? boolean someone else may have written there during the same call
---@field source? string the path that it was moved from

---@class hh.TaskRecord
---@field task integer
---@field agent string
---@field serial integer orders the records
---@field open? boolean the task has not ended
---@field is_cut? boolean hh stopped before it did, so the next checkpoint is its last
---@field calls integer that are running now
---@field crowded? boolean someone else may be writing during those
---@field since? string the sandbox's clock when they began, in digits
---@field failed? string why it has no checkpoints
---@field added integer lines
---@field removed integer lines
---@field edits table<string, hh.Edit> by path, with folders and what lies in a .git
---@field skipped table<string, hh.Gap|"other"> by path: what is not covered, and what another account made
---@field is_own? fun(uid: integer): boolean whether the task could make files of that account
---@field uid? integer an account that is the agent's alone
---@field undone_by? string who last undid any of it, in this opening
---@field revision integer counts the changes to its edits
---@field counted? integer the revision whose lines `added` and `removed` count, if each of its files is in its diff
---@field private ledger hh.Ledger
---@field private summary? hh.RecordSummary
local Record = {}
Record.__index = Record

---@param ledger hh.Ledger
---@param fields table
---@return hh.TaskRecord
function Record.new(ledger, fields)
  local empty = { ledger = ledger, edits = {}, skipped = {}, revision = 0, calls = 0, added = 0, removed = 0 }
  return setmetatable(tables.merge(empty, fields), Record)
end

---Call this after a change to its plain fields.
function Record:save()
  self.ledger:set("t" .. self.task, json.encode(tables.pick(self, KEPT_FIELDS)))
end

---@param edit hh.Edit?
---@return string
function Record.pack_edit(edit)
  local parts = { edit and string.pack("<Bs4", edit.uncertain and 1 or 0, edit.source or "") }
  for _, segment in ipairs(edit and edit.segments or {}) do
    table.insert(parts, string.pack("<s4s4s4", segment.before or "", segment.after or "", segment.kept or ""))
  end
  return table.concat(parts)
end

---@param path string
---@param packed string
---@param check? fun(packed: string): string|false
---@return hh.Edit?
function Record.unpack_edit(path, packed, check)
  if packed == "" then
    return nil
  end
  local uncertain, source, at = string.unpack("<Bs4", packed)
  local edit =
    { path = path, segments = {}, uncertain = uncertain == 1 or nil, source = source ~= "" and source or nil }
  while at <= #packed do
    local segment = {}
    segment.before, segment.after, segment.kept, at = string.unpack("<s4s4s4", packed, at)
    for field, value in pairs(segment) do
      segment[field] = value ~= "" and (check or tostring)(value)
    end
    table.insert(edit.segments, segment)
  end
  return edit
end

---@param path string
---@param edit hh.Edit?
function Record:put(path, edit)
  self.edits[path], self.summary, self.revision = edit, nil, self.revision + 1
  self.ledger:set(("e%d/"):format(self.task) .. path, Record.pack_edit(edit))
end

---@param path string
---@param reason hh.Gap|"other"|nil
function Record:skip(path, reason)
  self.skipped[path], self.summary = reason, nil
  self.ledger:set(("s%d/"):format(self.task) .. path, reason)
end

---Drops all that it holds.
---@param problem string why
function Record:fail(problem)
  local share = fiber.sharing()
  for path in pairs(self.edits) do
    self:put(path, nil)
    share()
  end
  for path in pairs(self.skipped) do
    self:skip(path, nil)
    share()
  end
  self.failed = problem
  self:save()
end

function Record:delete()
  self:fail("it is too long ago")
  self.ledger:set("t" .. self.task, nil)
end

---@return integer paths that it names
function Record:size()
  return self.summary and self.summary.size or tables.size(self.edits) + tables.size(self.skipped)
end

---@param visit fun(packed: string|false)
function Record:each_entry(visit)
  for _, edit in pairs(self.edits) do
    for _, segment in ipairs(edit.segments) do
      visit(segment.before)
      visit(segment.after)
      visit(segment.kept)
    end
  end
end

---@param path string
---@return string? prefix of the .git folder in which it lies, or which it is
function Record.repository_of(path)
  local at = path:find(".git", 1, true) and ("/" .. path .. "/"):find("/.git/", 1, true)
  return at and path:sub(1, at + 3) .. "/"
end

---@param path string
---@return boolean whether it says which commit a branch, a tag or HEAD is at
function Record.is_ref(path)
  local inner = path:sub(#(Record.repository_of(path) or path) + 1):gsub("^modules/.-/", "")
  return inner == "HEAD" or inner == "packed-refs" or inner:find("^refs/") ~= nil or inner:find("^reftable/") ~= nil
end

---@param edit hh.Edit
---@return boolean whether a file or a link is on any side
function Record.concerns_file(edit)
  return tables.first(edit.segments, function(segment)
    return entry.content(segment.before) or entry.content(segment.after)
  end) ~= nil
end

---@class hh.RecordSummary
---@field paths string[] of all its edits, sorted like the others
---@field files string[] those that are files or links, and in no .git
---@field uncertain string[] those of them, and of `refs`, that someone else may have changed too
---@field interleaved string[] those of `files` that someone else changed in between
---@field refs string[] the files that name commits, in repositories that were there before
---@field repositories string[] each .git that it removed
---@field uncovered { path: string, gap: hh.Gap }[] it changed, and cannot be put back
---@field others string[] files that another account made meanwhile
---@field undone boolean none of `files` and `refs` stands
---@field size integer

---@return hh.RecordSummary
function Record:summarize()
  if self.summary then
    return self.summary
  end
  local summary = { files = {}, uncertain = {}, refs = {}, repositories = {}, uncovered = {}, others = {} }
  local stands, moved, revision, share = false, {}, self.revision, fiber.sharing()
  summary.paths, summary.interleaved = sorted(self.edits), {}
  for _, path in ipairs(summary.paths) do
    local edit, git = self.edits[path], Record.repository_of(path)
    local top = git and self.edits[git:sub(1, -2)]
    moved[edit.source or ""] = true
    local is_new = top and not top.segments[1].before
    if Record.concerns_file(edit) and (not git or Record.is_ref(path) and not is_new) then
      table.insert(git and summary.refs or summary.files, path)
      summary.uncertain[#summary.uncertain + 1] = edit.uncertain and path or nil
      summary.interleaved[#summary.interleaved + 1] = not git and edit.segments[2] and path or nil
      for _, segment in ipairs(edit.segments) do
        stands = stands or not entry.same_packed(segment.kept, segment.before)
      end
    elseif top == edit and not edit.segments[#edit.segments].after then
      table.insert(summary.repositories, path)
    end
    share()
  end
  for _, path in ipairs(sorted(self.skipped)) do
    local reason = self.skipped[path]
    table.insert(
      reason == "other" and summary.others or summary.uncovered,
      reason == "other" and path or { path = path, gap = reason }
    )
    share()
  end
  summary.repositories = tables.filter(summary.repositories, function(path)
    return not moved[path]
  end)
  summary.undone = not stands and (summary.files[1] or summary.refs[1]) ~= nil
  summary.size = #summary.paths + #summary.others + #summary.uncovered
  self.summary = self.revision == revision and summary or nil -- an undo may have run during its turns
  return summary
end

---@return boolean whether there is anything to tell of it
function Record:is_notable()
  local summary = self:summarize()
  return (self.failed or summary.files[1] or summary.refs[1] or summary.uncovered[1]) ~= nil
end

---What stands of its changes to files; or all of them, once none does.
---@param is_wanted? fun(path: string): boolean
---@return hh.Change[]
function Record:changes(is_wanted)
  local summary, changes, share = self:summarize(), {}, fiber.sharing()
  for _, path in ipairs(summary.files) do
    local edit = self.edits[path]
    for _, segment in ipairs((not is_wanted or is_wanted(path)) and edit.segments or {}) do
      local before, after = entry.unpack(segment.before), entry.unpack(segment[summary.undone and "after" or "kept"])
      if not entry.same(before, after) then
        changes[#changes + 1] = { path = path, before = before, after = after, uncertain = edit.uncertain }
      end
    end
    share()
  end
  return changes
end

return Record
