-- Changes as a patch in git's format, with their counts of lines.
local Scratch = require("hh.workspace.history.scratch")
local fiber = require("hh.async.fiber")
local json = require("hh.core.frame")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local PATCH_BYTES, FILE_PATCH_BYTES, LIST_BYTES = 256 * 1024, 128 * 1024, 128 * 1024
local COMPARED_BYTES, SECONDS = 64 * 1024 * 1024, 30
local OWNER_EXECUTES = 0x40
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ['"'] = '\\"', ["\\"] = "\\\\" }

---One file's part of a patch.
---@class hh.FileDiff: hh.Change
---@field hunks? string
---@field remark? string why there are none

---@class hh.DiffFile
---@field path string quoted, if it holds what would not show
---@field status "added"|"deleted"|"changed"
---@field added integer lines
---@field removed integer lines
---@field uncertain? boolean
---@field omitted? string why the patch lacks its lines

---@class hh.Diff
---@field patch string in git's format
---@field files hh.DiffFile[] as many as a frame has room for
---@field count integer of all its files
---@field added integer lines
---@field removed integer lines
---@field uncovered? { path: string, gap: hh.Gap }[]

local diff = { MOST_FILES = 6000 } -- more than a patch or its list has room for

---@param paths? string[] files and folders, of which "." is the whole workspace; none is the same
---@return fun(path: string): boolean whether a path is among them, or in one
function diff.within(paths)
  local prefixes = tables.map(paths and paths[1] and paths or { "." }, function(path)
    return ((path:gsub("/+$", "") .. "/"):gsub("^%./", ""))
  end)
  return function(path)
    for _, prefix in ipairs(prefixes) do
      if prefix == "" or (path .. "/"):sub(1, #prefix) == prefix then
        return true
      end
    end
    return false
  end
end

---A path as git writes it: in quotes and with escapes, if it holds what would not show.
---@param path string
---@return string
function diff.quote(path)
  local odd = text.brief(path, #path) == path and '[%c"\\]' or '[%c"\\\x80-\xff]'
  local escaped, count = path:gsub(odd, function(byte)
    return ESCAPES[byte] or ("\\%03o"):format(byte:byte())
  end)
  return count > 0 and '"' .. escaped .. '"' or path
end

---@param path string
---@return string path quoted only if it has an escape or a stray byte
function diff.shown(path)
  return throttle.clean(path) == path and path or diff.quote(path)
end

---@param bytes string
---@param start string
---@return integer lines that start so, but for the first
local function count_lines(bytes, start)
  local count, at = 0, bytes:find("\n" .. start, 1, true)
  while at do
    count, at = count + 1, bytes:find("\n" .. start, at + 1, true)
  end
  return count
end

---@param bytes string
---@param sign "+"|"-"
---@return string hunk that adds or removes all of them
local function whole(bytes, sign)
  local ended = bytes:sub(-1) == "\n"
  local lines, breaks = (ended and bytes:sub(1, -2) or bytes):gsub("\n", "\n" .. sign)
  local head = (sign == "+" and "@@ -0,0 +1,%d @@\n" or "@@ -1,%d +0,0 @@\n"):format(breaks + 1)
  return head .. sign .. lines .. (ended and "\n" or "\n\\ No newline at end of file\n")
end

---@param changes hh.Change[]
---@return hh.FileDiff[] a file that becomes a link is a deletion and an addition, as in git
local function file_diffs(changes)
  local files, share = {}, fiber.sharing()
  for _, change in ipairs(changes) do
    share()
    local before = change.before and change.before.content and change.before or nil
    local after = change.after and change.after.content and change.after or nil
    if before and after and before.kind ~= after.kind then
      table.insert(files, { path = change.path, before = before, uncertain = change.uncertain })
      table.insert(files, { path = change.path, after = after, uncertain = change.uncertain })
    elseif before or after then
      table.insert(files, { path = change.path, before = before, after = after, uncertain = change.uncertain })
    end
  end
  return files
end

---Gives hunks to files that have text on both sides, with one run of diff(1).
---@param edits { file: hh.FileDiff, old: string, new: string }[]
---@return string? problem
local function compare(edits)
  local scratch <close>, problem = Scratch.new()
  if not scratch then
    return problem
  end
  local share = fiber.sharing()
  for index, edit in ipairs(edits) do
    problem = problem or scratch:put("a/" .. index, edit.old) or scratch:put("b/" .. index, edit.new)
    share()
  end
  local options = tables.merge(scratch:options(), { timeout = SECONDS, limit = 2 * COMPARED_BYTES })
  local result, cause = process.run({ "diff", "-aru", "a", "b" }, options)
  if problem or not result or result.code ~= 1 then -- what it wrote may stop anywhere
    return problem or cause or "diff failed"
  end
  local output, at = result.stdout, 1
  while at <= #output do
    local index, first = output:match("^diff %-aru a/(%d+) [^\n]*\n[^\n]*\n[^\n]*\n()", at)
    local last = index and output:find("\ndiff ", first, true) or #output
    if index then
      edits[tonumber(index)].file.hunks = output:sub(first, last)
    end
    at = last + 1
    share()
  end
end

---@param files hh.FileDiff[]
---@param store hh.ContentStore
---@param hide_private boolean
local function add_hunks(files, store, hide_private)
  local edits, room, share = {}, COMPARED_BYTES, fiber.sharing()
  ---@param file hh.FileDiff
  local function add(file)
    local before, after = file.before or {}, file.after or {}
    local size = (before.content and store:size_of(before.content) or 0)
      + (after.content and store:size_of(after.content) or 0)
    if before.content == after.content or size == 0 then
      return
    elseif hide_private and (before.private or after.private) then
      file.remark = "Not shown: not every member may read this file"
      return
    elseif size > room then
      file.remark = "Not compared: the task changed too much"
      return
    end
    local old, new =
      before.content and store:get(before.content) or "", after.content and store:get(after.content) or ""
    if old:find("\0", 1, true) or new:find("\0", 1, true) then
      file.remark = "Binary files differ"
      return
    end
    room = room - size
    if old == "" or new == "" then
      file.hunks = whole(old .. new, old == "" and "+" or "-")
    else
      table.insert(edits, { file = file, old = old, new = new })
    end
  end
  for _, file in ipairs(files) do
    add(file)
    share()
  end
  local problem = edits[1] and compare(edits)
  for _, edit in ipairs(problem and edits or {}) do
    edit.file.remark = "Not compared: " .. problem
  end
end

---@param found hh.FileEntry
---@return string mode as git knows it
local function git_mode(found)
  if found.kind == "link" then
    return "120000"
  end
  return found.mode & OWNER_EXECUTES ~= 0 and "100755" or "100644"
end

---@param file hh.FileDiff
---@return string
local function section(file)
  local before, after = file.before, file.after
  local old, new = diff.quote("a/" .. file.path), diff.quote("b/" .. file.path)
  local lines = { ("diff --git %s %s\n"):format(old, new) }
  if not (before and after) then
    lines[2] = ("%s file mode %s\n"):format(
      after and "new" or "deleted",
      git_mode(after or before --[[@as hh.FileEntry]])
    )
  elseif before.mode ~= after.mode then
    lines[2] = ("old mode %o\nnew mode %o\n"):format(before.mode, after.mode)
  end
  if file.hunks and (#file.hunks > FILE_PATCH_BYTES or #json.encode(file.hunks) > FILE_PATCH_BYTES) then
    file.remark = ("Not shown: %s of changes"):format(text.size(#file.hunks))
  elseif file.hunks and not utf8.len(file.hunks) then -- a frame would change those bytes, and the patch then the file
    file.remark = "Not shown: these lines are not UTF-8"
  end
  if file.remark then
    table.insert(lines, file.remark .. "\n")
  elseif file.hunks then
    local tab = file.path:find(" ") and "\t" or "" -- it tells patch(1) where the name ends
    table.insert(
      lines,
      ("--- %s\n+++ %s\n"):format(before and old .. tab or "/dev/null", after and new .. tab or "/dev/null")
    )
    table.insert(lines, file.hunks)
  end
  return table.concat(lines)
end

---@param changes hh.Change[]
---@param store hh.ContentStore
---@param hide_private boolean leave out the contents of files that not every member may read
---@param beyond? integer further files, whose lines are not counted
---@return hh.Diff
function diff.of(changes, store, hide_private, beyond)
  local files, share = file_diffs(changes), fiber.sharing()
  add_hunks(files, store, hide_private)
  local sections, room, list_room = {}, PATCH_BYTES, LIST_BYTES
  local result = { files = {}, count = beyond or 0, added = 0, removed = 0 }
  for index, file in ipairs(files) do
    local added, removed = count_lines(file.hunks or "", "+"), count_lines(file.hunks or "", "-")
    result.added, result.removed = result.added + added, result.removed + removed
    result.count = result.count + (index > 1 and files[index - 1].path == file.path and 0 or 1)
    if room > 0 then
      local part = section(file)
      sections[#sections + 1], room = part, room - #json.encode(part) -- as a frame will hold it
    else
      file.remark = "Not shown: the diff is too long"
    end
    if list_room > 0 then
      local status = not file.before and "added" or not file.after and "deleted" or "changed"
      local listed = { path = diff.shown(file.path), status = status, added = added, removed = removed }
      listed.uncertain, listed.omitted = file.uncertain, file.remark
      result.files[index], list_room = listed, list_room - #json.encode(listed)
    end
    share()
  end
  local unshown = #files - #sections + (beyond or 0)
  local rest = unshown > 0 and ("Not shown: %s\n"):format(text.count(unshown, "more file")) or nil
  result.patch = table.concat(tables.join(sections, { rest }))
  return result
end

---@param bytes string
---@param lines integer
---@param from? integer an offset, after which they are counted
---@return integer offset of the end of so many lines
local function after_lines(bytes, lines, from)
  local at = from or 0
  for _ = 1, lines do
    at = bytes:find("\n", at + 1, true) or #bytes
  end
  return at
end

---@param store hh.ContentStore
---@param before hh.FileEntry?
---@param after hh.FileEntry?
---@param line integer where a hunk starts in `before`, as its header says
---@return string? bytes `after` without that hunk; nothing if there is none
---@return string? problem
function diff.without_hunk(store, before, after, line)
  local files = file_diffs({ { path = "", before = before, after = after } })
  add_hunks(files, store, false)
  for _, file in ipairs(files) do
    local pattern = ("\n@@ %%-%d%%f[%%D],?(%%d*) %%+(%%d+),?(%%d*) @@"):format(line)
    local old_count, new_line, new_count = ("\n" .. (file.hunks or "")):match(pattern)
    if old_count then
      local old = file.before and store:get(file.before.content) or ""
      local new = file.after and store:get(file.after.content) or ""
      local old_start, new_start = after_lines(old, line - 1), after_lines(new, tonumber(new_line) - 1)
      return new:sub(1, new_start)
        .. old:sub(old_start + 1, after_lines(old, tonumber(old_count) or 1, old_start))
        .. new:sub(after_lines(new, tonumber(new_count) or 1, new_start) + 1)
    end
  end
  return nil, files[1] and files[1].remark
end

return diff
