-- The whole change to a workspace, whoever made it: since the project's own state in a clone, and otherwise since
-- the history began.
local diff = require("hh.workspace.history.diff")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local inside = require("hh.workspace.git.inside")
local sorted = require("hh.workspace.history.sorted")
local tables = require("hh.util.tables")

local MODES = { ["100644"] = 0x81a4, ["100755"] = 0x81ed, ["120000"] = 0xa1ff }
local OWNER_EXECUTES, PERMISSIONS, PATH_BYTES = 0x40, 0xfff, 4096

-- Arguments: the folder, the tree that last came from the project, and the commit under it. The room may have
-- merged later commits of the project's by hand. It lists the paths that may differ, with what they were.
local LIST = [[
enter "$1"
base=$2
hosts=$(git for-each-ref --format='%(objectname) %(authoremail)' refs/remotes/host | sed '/<hh@hh.invalid>$/d; s/ .*//')
common=$(git merge-base HEAD $hosts 2>/dev/null) || :
[ -z "$common" ] || git merge-base --is-ancestor "$common" "$3" 2>/dev/null || base=$common
git diff --raw -z --no-abbrev --no-renames --ignore-submodules "$base" --
git ls-files -z --others --exclude-standard]]

local READ = 'enter "$1" && git cat-file --batch'

local whole = {}

---@param history hh.History
---@param clone hh.CloneNotes
---@param is_wanted fun(path: string): boolean
---@return table<string, string|false>? origin packed entries by path
---@return string? problem
local function project_state(history, clone, is_wanted)
  local sandbox, share = assert(history.sandbox), fiber.sharing()
  local listed, problem = inside.run(sandbox, LIST, { sandbox.workspace, clone.tree, clone.head or "" })
  if not listed then
    return nil, problem
  end
  local origin, asked, ids, mode, id = {}, {}, {}, nil, nil
  for item in listed:gmatch("%Z+") do
    if not mode and item:find("^:%d+ %d+ %x+ %x+ %u$") then
      mode, id = item:match("^:(%d+) %d+ (%x+)")
    else
      if #item <= PATH_BYTES and is_wanted(item) then
        origin[item] = false
        asked[#asked + 1], ids[#ids + 1] =
          MODES[mode] and { path = item, mode = MODES[mode] }, MODES[mode] and id .. "\n"
      end
      mode = nil
    end
    share()
  end
  local said, cause = inside.run(sandbox, READ, { sandbox.workspace }, { stdin = table.concat(ids) })
  if not said then
    return nil, cause
  end
  local at = 1
  for _, file in ipairs(asked) do
    local size, start = said:match("^%x+ blob (%d%d?%d?%d?%d?%d?%d?%d?)\n()", at)
    if not size then
      return nil, "git could not read the project's version of " .. diff.quote(file.path)
    end
    local content
    at = start + tonumber(size) + 1
    content, cause = history:keep(said:sub(start, at - 2))
    if not content then
      return nil, cause
    end
    origin[file.path] = entry.like(nil, { mode = file.mode, content = content }).packed
    share()
  end
  return origin
end

---@param history hh.History
---@param paths? string[]
---@return hh.Diff?
---@return string? problem
function whole.diff(history, paths)
  local sandbox, is_wanted = history.sandbox, diff.within(paths)
  ---@return hh.Diff?
  ---@return string? problem
  local function compare()
    local clone = sandbox and not sandbox.fork and tables.at(sandbox.notes, "git", "clones", "./")
    local origin, problem = history.origin, nil ---@type table<string, string|false>?, string?
    if clone and clone.tree and history.tree:get(".git") then
      origin, problem = project_state(history, clone, is_wanted)
    end
    if not origin then
      return nil, problem
    end
    local changes, uncovered, share = {}, {}, fiber.sharing()
    for _, path in ipairs(sorted(origin)) do
      local before, after, gap = entry.unpack(origin[path]), history.tree:get(path), history.tree:gap_at(path)
      gap = gap or before and before.gap
      if before and after and not gap and (before.mode ~ after.mode) & (~PERMISSIONS | OWNER_EXECUTES) == 0 then
        before = entry.like(before, { mode = after.mode }) -- a project knows one bit of a file's permissions
      end
      if is_wanted(path) and gap then
        uncovered[#uncovered + 1] = (after or history.tree.folders[path:match("^.*/") or ""])
            and { path = path, gap = gap }
          or nil
      elseif is_wanted(path) and not entry.same(before, after) then
        changes[#changes + 1] = { path = path, before = before, after = after }
      end
      share()
    end
    return tables.merge(diff.of(changes, history.store, history.hides_private), { uncovered = uncovered })
  end
  if sandbox then
    return history:checkpoint({}, compare)
  end
  return history:locked(compare)
end

return whole
