-- A three-way merge between a workspace and a fork of it. The base is the fork's own first checkpoint.
local Record = require("hh.workspace.history.record")
local Tree = require("hh.workspace.history.tree")
local attribute = require("hh.workspace.history.edits.attribute")
local commits = require("hh.workspace.history.edits.commits")
local diff = require("hh.workspace.history.diff")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local job = require("hh.workspace.history.edits.job")
local lists = require("hh.workspace.history.lists")
local sorted = require("hh.workspace.history.sorted")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local threeway = require("hh.workspace.history.edits.threeway")

local RENAME_BYTES = 32 * 1024 * 1024 -- read in the search for files that were moved and edited

---@class hh.MergeOptions
---@field paths? string[] only these files, and those in these folders. The commits then stay behind
---@field marks? boolean go ahead in spite of conflicts, and leave marks in the files that can hold them
---@field task? integer the number under which it has its diff and its undo
---@field agent? string
---@field branch? string the name for the fork's commits
---@field expect? string the `id` of the plan that was agreed to

---@class hh.Merge: hh.Diff
---@field id string differs whenever what it would change does
---@field paths string[] the files that it changes
---@field conflicts hh.Left[]
---@field left hh.Left[] what changed there, and is not brought
---@field commits boolean the fork has moved to another commit
---@field merged? boolean
---@field branch? string

---@class hh.Merging
---@field package into hh.History
---@field package from hh.History
---@field package fork hh.History one of the two
---@field package options hh.MergeOptions
---@field package steps table<string, hh.Step> by path
---@field package settled table<string, string|false> the base, by path, once it is done
---@field package conflicts hh.Left[]
---@field package left hh.Left[]
---@field package room integer bytes
---@field package problem? string
local Merging = {}
Merging.__index = Merging

---@package
---@param path string
---@return hh.FileEntry?
function Merging:base(path)
  local origin = self.fork.origin[path]
  if origin == nil then
    return (self.fork.tree:get(path))
  end
  return entry.unpack(origin)
end

---@package
---@param side hh.History
---@return string[] paths where it differs from the base
function Merging:changed(side)
  local paths, share = {}, fiber.sharing()
  ---@param path string
  local function compare(path)
    local found, placed = side.tree:get(path)
    local is_hidden = not placed and side.tree:gap_at(path)
      or not self:base(path) and self.fork.tree:gap_at(Tree.split(path):sub(1, -2))
    paths[path] = not (is_hidden or Record.repository_of(path) or entry.same(found, self:base(path))) or nil
    share()
  end
  for path in pairs(self.fork.origin) do
    compare(path)
  end
  if side ~= self.fork then
    side.tree:each(compare)
    self.fork.tree:each(compare)
  end
  return sorted(paths)
end

---Makes sure that the receiving history holds an entry's content.
---@package
---@param found hh.FileEntry?
---@param holder hh.History
---@return hh.FileEntry? found
function Merging:adopt(found, holder)
  if found and found.content then
    self.problem = self.problem or self.into:copy(found.content, holder)
  end
  return found
end

---@param bytes string
---@param lines table<string, integer> counts
---@return integer bytes that they have in common
local function overlap(bytes, lines)
  local used, common = {}, 0
  for line in bytes:gmatch("[^\n]*\n?") do
    used[line] = (used[line] or 0) + 1
    common = common + (used[line] <= (lines[line] or 0) and #line or 0)
  end
  return common
end

---@package
---@param side hh.History which has no such file any more
---@param base hh.FileEntry
---@param added table<string, hh.FileEntry> its new files
---@return string? path of the one that is most like it, if that is half alike
function Merging:moved_to(side, base, added)
  local old, lines, best, most, share = self.fork.store:get(base.content), {}, nil, 0.5, fiber.sharing()
  for line in old:gmatch("[^\n]*\n?") do
    lines[line] = (lines[line] or 0) + 1
  end
  for _, path in ipairs(#old > 0 and sorted(added) or {}) do
    local content = added[path].content --[[@as string]]
    local size = side.store:size_of(content)
    if content == base.content then
      return path
    elseif size < 2 * #old and #old < 2 * size and self.room > size then
      self.room = self.room - size
      local likeness = overlap(side.store:get(content), lines) / math.max(size, #old)
      if likeness > most then
        best, most = path, likeness
      end
    end
    share()
  end
  return best
end

---Finds the files that one side moved and the other edited.
---@package
---@param paths string[]
---@return table<string, string> new paths by old
function Merging:renames(paths)
  local renames, added, share = {}, {}, fiber.sharing()
  for _, path in ipairs(paths) do
    local base, ours, theirs = self:base(path), self.into.tree:get(path), self.from.tree:get(path)
    local edited = ours or theirs
    if
      base
      and base.content
      and edited
      and edited.content
      and not (ours and theirs)
      and not entry.same(edited, base)
    then
      local mover, other = ours and self.from or self.into, ours and self.into or self.from
      if not added[mover] then
        added[mover] = {}
        for _, new in ipairs(self:changed(mover)) do
          local found = mover.tree:get(new)
          added[mover][new] = found and found.content and not (self:base(new) or other.tree:get(new)) and found or nil
          share()
        end
      end
      renames[path] = self:moved_to(mover, base, added[mover])
      added[mover][renames[path] or ""] = nil
    end
    share()
  end
  return renames
end

---Plans that a path is to hold this, with the folders above it.
---@package
---@param path string
---@param wanted hh.FileEntry?
---@return string? conflict
function Merging:put(path, wanted)
  local now, above = self.into.tree:get(path), path:match("^(.*)/")
  local folder = above and (self.steps[above] or { after = self.into.tree:get(above) }).after
  if wanted and above and (not folder or folder.gap or folder.kind ~= "folder") then
    local model = self.into.tree:get(above) or self.from.tree:get(above) or self.into.tree:get(".git")
    if folder or not entry.is_folder(model) or self:put(above, model) then
      return "something else has its folder's place"
    end
  end
  if now and wanted and now.kind == wanted.kind then
    wanted = entry.like(wanted, { uid = now.uid, gid = now.gid })
  end
  self.steps[path] = not entry.same(now, wanted) and { path = path, before = now, after = wanted } or nil
end

---@package
---@param path string
---@param moved? string where one side has moved it
function Merging:carry(path, moved)
  local into, from = self.into, self.from
  local ours, theirs, base = into.tree:get(path), from.tree:get(path), self:base(path)
  local gap = theirs and theirs.gap or base and base.gap or into.tree:gap_at(Tree.split(path):sub(1, -2))
  if gap and not (base and base.content and theirs and theirs.gap ~= "ignored") then
    return table.insert(self.left, { path = path, reason = gap })
  end
  local now, to = ours or moved and into.tree:get(moved), theirs or moved and from.tree:get(moved)
  self:adopt(base, self.fork)
  self:adopt(to, from)
  if self.problem then
    return
  end
  local labels = into == self.fork and { "try", "base", "workspace" } or { "workspace", "base", "try" }
  local wanted, conflict = threeway.resolve(into, now, base, to, self.options.marks and labels or nil)
  local is_settled = not conflict or wanted ~= now
  if is_settled then
    local blocked = self:put(moved or path, wanted) or moved and self:put(path, nil)
    conflict, is_settled = blocked or conflict, not blocked
  end
  if conflict and job.concerns_file({ path = path, before = base, after = to }) then
    local reason = base and not (now and to) and "one side deleted it, and the other changed it"
      or conflict:gsub("since$", "in both")
    table.insert(self.conflicts, { path = moved or path, reason = reason })
  elseif from.tree.folders[path .. "/.git/"] and not into.tree:get(path .. "/.git") then
    table.insert(self.left, { path = path .. "/.git", reason = "a repository of its own" })
  end
  for _, one in ipairs(is_settled and { path, not theirs and moved or nil } or {}) do
    self.settled[one] = entry.pack((from.tree:get(one)))
  end
end

---@package
---@return hh.Merge?
---@return hh.Step[]|string steps or the problem
function Merging:plan()
  local options, share = self.options, fiber.sharing()
  local paths = lists.filter(self:changed(self.from), diff.within(options.paths))
  local renames, arrivals = self:renames(paths), {}
  for _, moved in pairs(renames) do
    arrivals[moved] = true
  end
  for _, path in ipairs(paths) do
    if not arrivals[path] then
      self:carry(path, renames[path])
    end
    share()
  end
  local changes = lists.map(sorted(self.steps), function(path)
    return self.steps[path]
  end)
  local head = self.from == self.fork and not options.paths and commits.resolve(self.from.tree, "HEAD") or nil
  local plan = { conflicts = self.conflicts, left = self.left, commits = head ~= nil and head ~= self.fork.base.head }
  if plan.commits and options.branch then
    local wanted, name = commits.branch(self.into, self.from, options.branch)
    for _, path in ipairs(sorted(wanted or {})) do
      self:put(path, self:adopt(assert(wanted)[path], self.from))
    end
    plan.branch, self.left[#self.left + 1] = wanted and name, not wanted and { path = ".git", reason = name } or nil
  end
  if self.from == self.fork and not options.paths then
    plan.left = tables.join(self.left, commits.other_refs(self.into, self.fork))
  end
  if self.problem then
    return nil, self.problem
  end
  local id = plan.commits and head or ""
  plan.paths = lists.map(changes, function(step)
    local before, after = step.before or {}, step.after or {}
    id =
      sys.sha256(string.pack("<s4s4s4I4s4", id, step.path, before.content or "", after.mode or 0, after.content or ""))
    return job.concerns_file(step) and step.path or nil
  end)
  plan.id = text.hex(sys.sha256(id))
  return tables.merge(plan, diff.of(changes, self.into.store, self.into.hides_private)), --[[@as hh.Merge]]
    lists.map(sorted(self.steps), function(path)
      return self.steps[path]
    end)
end

---@package
---@param plan hh.Merge
---@param steps hh.Step[]
---@param files hh.Files
---@return hh.Merge?
---@return string? problem
function Merging:apply(plan, steps, files)
  local into, options, share = self.into, self.options, fiber.sharing()
  local record = options.task
    and (into:find(options.task) or into:add_record({ task = options.task, agent = options.agent }))
  for _, step in ipairs(steps) do
    if record and not Record.repository_of(step.path) then
      step.edit = Record.pack_edit(attribute.extend(into, record.edits[step.path], step))
    end
    share()
  end
  local result, problem = job.run(into, files, { kind = "merge", task = options.task, steps = steps })
  if record then
    into:count(record)
    into:commit()
  end
  if not result then
    return nil, problem .. (into.job and ", partway through. hh finishes the merge as soon as it can" or "")
  elseif result.left[1] then
    local stuck = result.stuck[1]
      and ("%s could not be put back, which /undo tries again"):format(text.count(#result.stuck, "file"))
    local first = result.left[1]
    return nil,
      ("%s could not be written (%s); %s"):format(diff.quote(first.path), first.reason, stuck or "nothing was merged")
  end
  for path, packed in pairs(self.settled) do
    self.fork:set_origin(path, packed)
    share()
  end
  if plan.branch then
    self.fork:set_base()
  end
  self.fork:commit(true)
  return tables.merge(plan, { merged = true })
end

local merge = {}

---@param fork hh.History
---@param parent hh.History
---@param into hh.History one of the two
---@param options hh.MergeOptions
---@param only_plan? boolean
---@return hh.Merge?
---@return string? problem
function merge.run(fork, parent, into, options, only_plan)
  return fiber.shield(fork.checkpoint, fork, { thorough = true }, function(fork_files)
    return parent:checkpoint({ thorough = true }, function(parent_files)
      local self = { into = into, from = into == fork and parent or fork, fork = fork, options = options }
      self.steps, self.settled, self.conflicts, self.left, self.room = {}, {}, {}, {}, RENAME_BYTES
      local plan, steps = setmetatable(self, Merging):plan()
      if not plan then
        return nil, steps --[[@as string]]
      elseif only_plan or plan.conflicts[1] and not options.marks then
        return tables.merge(plan, { merged = false, branch = only_plan and plan.branch or false })
      elseif (options.expect or plan.id) ~= plan.id then
        return nil, "the diff is no longer the one that was agreed to"
      end
      return self:apply(plan, steps --[[@as hh.Step[] ]], into == fork and fork_files or parent_files)
    end)
  end)
end

return merge
