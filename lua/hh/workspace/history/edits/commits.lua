-- What an undo and a merge do in a .git, whose files a checkpoint holds like any others. No git runs for it. An object
-- is never deleted and neither is a repository, and the refs and the index move together or not at all.
local Record = require("hh.workspace.history.record")
local Tree = require("hh.workspace.history.tree")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local read_index = require("hh.workspace.history.tree.index")
local sorted = require("hh.workspace.history.sorted")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")

local commits = {}

---@param history hh.History
---@param git string
---@param found hh.FileEntry?
---@return string? digest of what an index stages. `git status` rewrites the file, and leaves that as it is
local function staged(history, git, found)
  local parts = {}
  if not (found and found.content) then
    return nil
  end
  read_index(history.store:get(found.content), history.tree:id_bytes(git), function(path, state)
    parts[#parts + 1] = path .. "\0" .. state
  end)
  return sys.sha256(table.concat(parts))
end

---@param history hh.History
---@param path string a ref's
---@param wanted hh.FileEntry?
---@return hh.Left
local function moved_on(history, path, wanted)
  local id = wanted and wanted.content and history.store:get(wanted.content):match("^" .. ("%x"):rep(12))
  return { path = path, reason = "it was changed since, so no branch moves" .. (id and "; it would be at " .. id or "") }
end

---Plans the undo, or the redo, of a task's edits in one repository.
---@param history hh.History
---@param git string the .git's prefix
---@param edits hh.Edit[] sorted by path
---@param goal "before"|"after"
---@param plan hh.UndoPlan
function commits.plan(history, git, edits, goal, plan)
  local missing, moves, conflicts, tree, share = {}, {}, {}, history.tree, fiber.sharing()
  for _, edit in ipairs(edits) do
    share()
    local path, segments = edit.path, edit.segments
    local now, first, last = tree:get(path), segments[1], segments[#segments]
    local wanted = entry.unpack(goal == "before" and first.before or goal == "after" and last.after)
    local kept = entry.unpack((goal == "before" and last or first).kept)
    local inner = path:sub(#git):gsub("^/modules/.-/", "/")
    if inner == "" and not wanted then
      return
    end
    local changed = Record.unpack_edit(path, Record.pack_edit(edit)) --[[@as hh.Edit]]
    for _, segment in ipairs(changed.segments) do
      segment.kept = segment[goal]
    end
    local step = { path = path, before = now, after = wanted, edit = Record.pack_edit(changed) }
    local is_index = inner == "/index"
    if entry.is_folder(wanted or kept) or inner:find("^/objects/") or inner:find("^/logs/") then
      missing[#missing + 1] = wanted and not now and step or nil
    elseif entry.same_content(now, wanted) or entry.same(kept, wanted) and not segments[2] then
      table.insert(moves, { path = path, before = now, after = now, edit = step.edit })
    elseif is_index and now and staged(history, git, kept) == staged(history, git, wanted) then
      step.after = now
    elseif
      not segments[2]
      and (entry.same_content(now, kept) or is_index and staged(history, git, now) == staged(history, git, kept))
    then
      table.insert(moves, step)
    elseif is_index or Record.is_ref(path) then
      table.insert(conflicts, moved_on(history, path, wanted))
    end
  end
  plan.steps = tables.join(plan.steps, missing, conflicts[1] and {} or moves)
  plan.left = tables.join(plan.left, conflicts)
end

---@param tree hh.Tree
---@param name string such as "HEAD" or "refs/heads/main"
---@return string? the commit, in the workspace's own repository
function commits.resolve(tree, name)
  local value = tree:read(".git/" .. name)
  local target = name == "HEAD" and value and value:match("^ref: (refs/[^\n]+)")
  if target then
    return commits.resolve(tree, target)
  elseif value then
    return value:match("^(%x+)%s*$")
  end
  local packed = "\n" .. (tree:read(".git/packed-refs") or "")
  local at = packed:find(" " .. name .. "\n", 1, true)
  return at and packed:sub(math.max(1, at - 65), at - 1):match("\n(%x+)$")
end

---@param into hh.History
---@param fork hh.History
---@return hh.Left[] its branches, tags and stash, but for its HEAD, whose commits may be new
function commits.other_refs(into, fork)
  local head, names, has_new_pack = commits.resolve(fork.tree, "HEAD"), {}, false
  fork.tree:each(function(path)
    names[path:match("^%.git/(refs/.+)$") or ""] = true
    has_new_pack = has_new_pack or path:find("^%.git/objects/pack/") ~= nil and not into.tree:get(path)
  end)
  for name in (fork.tree:read(".git/packed-refs") or ""):gmatch("%x+ (refs/[^\n]+)") do
    names[name] = true
  end
  return tables.map(sorted(names), function(name)
    local id = name ~= "" and not name:find("^refs/remotes/") and commits.resolve(fork.tree, name)
    if not id or id == head or id == commits.resolve(into.tree, name) then
      return nil
    end
    local object = (".git/objects/%s/%s"):format(id:sub(1, 2), id:sub(3))
    local is_left = (fork.tree:get(object) or has_new_pack) and not into.tree:get(object)
    return is_left and { path = name, reason = "commits that are not checked out" } or nil
  end)
end

---The files that give a workspace another's commits, as a branch.
---@param into hh.History
---@param from hh.History
---@param branch string
---@return table<string, hh.FileEntry>? wanted by path
---@return string? name of the branch, which may have been taken; or the problem
function commits.branch(into, from, branch)
  local head, model, wanted = assert(commits.resolve(from.tree, "HEAD")), into.tree:get(".git/HEAD"), {}
  if not (model and model.content) then
    return nil, "the workspace has no repository"
  end
  local name, count = branch, 1
  while
    (commits.resolve(into.tree, "refs/heads/" .. name) or head) ~= head
    or into.tree.folders[".git/refs/heads/" .. name .. "/"]
  do
    count = count + 1
    name = ("%s-%d"):format(branch, count)
  end
  local problem
  from.tree:each(function(path, packed)
    local prefix, file = Tree.split(path)
    local is_object = prefix:find("^%.git/objects/%x%x/$") and file:find("^%x+$")
      or prefix == ".git/objects/pack/" and (file:find("^%a+%-%x+%.pack$") or file:find("^%a+%-%x+%.idx$"))
      or prefix:find("^%.git/lfs/objects/%x%x/%x%x/$")
    if is_object and not into.tree:get(path) then
      wanted[path] = entry.unpack(packed)
      problem = problem or wanted[path].gap and "its repository is too large"
    end
  end)
  local content, failure = into:keep(head .. "\n")
  wanted[".git/refs/heads/" .. name] = content and entry.like(model, { content = content })
  return not (problem or failure) and wanted or nil, problem or failure or name
end

return commits
