-- Carries a change to one path over to what is there now. An undo, a redo and a merge are all this.
local Scratch = require("hh.workspace.history.scratch")
local entry = require("hh.workspace.history.entry")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local SECONDS = 30

local threeway = { SAME_LINES = "the same lines were changed since" }

---@param texts string[] now, the base, and where the change leads
---@param labels? string[] for conflict marks, in the same order
---@return string? merged
---@return string? problem
---@return boolean? has_marks
local function merge_texts(texts, labels)
  local scratch <close>, problem = Scratch.new()
  if not scratch then
    return nil, problem
  end
  local argv = { "git", "merge-file", "-p", "-q" }
  for index, bytes in ipairs(texts) do
    problem = problem or scratch:put(tostring(index), bytes)
    argv = tables.join(argv, { "-L", labels and labels[index] or "" })
  end
  local options = tables.merge(scratch:options(), { timeout = SECONDS, limit = entry.LARGE_BYTES })
  local result, cause = process.run(tables.join(argv, { "1", "2", "3" }), options)
  if problem or not result or result.code > 127 or result.truncated then
    return nil, "it could not be merged: " .. (problem or cause or "git merge-file failed")
  end
  return result.stdout, nil, result.code > 0
end

---@param history hh.History
---@param now hh.FileEntry
---@param base hh.FileEntry?
---@param to hh.FileEntry
---@param labels? string[]
---@return string? content
---@return string? conflict
local function merge_contents(history, now, base, to, labels)
  local start = base and base.content
  if now.content == start or now.content == to.content then
    return to.content
  elseif to.content == start then
    return now.content
  end
  local store = history.store
  local texts = { store:get(now.content), start and store:get(start) or "", store:get(to.content) }
  if now.kind == "link" or table.concat(texts):find("\0", 1, true) then
    return nil, now.kind == "link" and "the link was changed since" or "it is binary, and was changed since"
  end
  local merged, problem, has_marks = merge_texts(texts, labels)
  if not merged or has_marks and not labels then
    return nil, problem or threeway.SAME_LINES
  end
  local content, failure = history:keep(merged)
  return content, failure or has_marks and threeway.SAME_LINES or nil
end

---@param history hh.History whose store has all three
---@param now hh.FileEntry?
---@param base hh.FileEntry? what the change starts from
---@param to hh.FileEntry? what it leads to
---@param labels? string[] leave conflict marks with these three names
---@return hh.FileEntry? wanted after a conflict it is `now`, unless it has marks
---@return string? conflict
function threeway.resolve(history, now, base, to, labels)
  if entry.same(now, to) or entry.same(base, to) then
    return now
  elseif now and now.gap or base and base.gap or to and to.gap then
    return now, now and now.gap == "ignored" and "ignored now" or "no checkpoint covers it"
  elseif entry.same(now, base) or not to and entry.same_content(now, base) then
    return to
  elseif not now then
    return nil, "it was deleted since"
  elseif not (to and to.content and now.kind == to.kind and (base or to).kind == to.kind) then
    return now, base and "it was changed since" or "something else has its place"
  end
  local content, conflict = merge_contents(history, now, base, to, labels)
  if not content then
    return now, conflict
  end
  local flipped = (base or now).mode ~ to.mode
  return entry.like(now, { content = content, mode = now.mode & ~flipped | to.mode & flipped, private = to.private }),
    conflict
end

return threeway
