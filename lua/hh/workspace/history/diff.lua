-- Changes as a patch in git's format, with their counts of lines.
local fs = require("hh.util.fs")
local json = require("hh.core.frame")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local turns = require("hh.async.turns")

local PATCH_BYTES, FILE_PATCH_BYTES = 256 * 1024, 128 * 1024
local COMPARED_BYTES, SECONDS = 64 * 1024 * 1024, 30
local OWNER_EXECUTES = 0x40
local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ['"'] = '\\"', ["\\"] = "\\\\" }

---One file's part of a patch.
---@class hh.FileDiff: hh.Change
---@field hunks? string
---@field remark? string why there are none

local diff = {}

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
  local files = {}
  for _, change in ipairs(changes) do
    local before = change.before and change.before.content and change.before or nil
    local after = change.after and change.after.content and change.after or nil
    if before and after and before.kind ~= after.kind then
      table.insert(files, { path = change.path, before = before })
      table.insert(files, { path = change.path, after = after })
    elseif before or after then
      table.insert(files, { path = change.path, before = before, after = after })
    end
  end
  return files
end

---Gives hunks to files that have text on both sides, with one run of diff(1).
---@param edits { file: hh.FileDiff, old: string, new: string }[]
---@return string? problem
local function compare(edits)
  local made, folder = pcall(fs.scratch)
  if not made then
    return "the host has no room for temporary files"
  end
  local scratch <close> = folder
  local problem, in_turn = nil, turns()
  ---@param name string
  ---@param bytes string
  local function write(name, bytes)
    problem = problem or select(2, fs.write(scratch.path .. name, bytes))
  end
  for index, edit in ipairs(edits) do
    in_turn(write, "/a/" .. index, edit.old)
    in_turn(write, "/b/" .. index, edit.new)
  end
  local options = { cwd = scratch.path, env = { LC_ALL = "C" }, timeout = SECONDS, limit = 2 * COMPARED_BYTES }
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
  end
end

---@param files hh.FileDiff[]
---@param store hh.ContentStore
---@param hide_private boolean
local function add_hunks(files, store, hide_private)
  local edits, room, in_turn = {}, COMPARED_BYTES, turns()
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
    in_turn(add, file)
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
  if file.remark then
    table.insert(lines, file.remark .. "\n")
  elseif file.hunks and (#file.hunks > FILE_PATCH_BYTES or #json.encode(file.hunks) > FILE_PATCH_BYTES) then
    table.insert(lines, ("Not shown: %s of changes\n"):format(text.size(#file.hunks)))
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
---@return string patch
---@return integer added lines
---@return integer removed lines
function diff.of(changes, store, hide_private)
  local files = file_diffs(changes)
  add_hunks(files, store, hide_private)
  local sections, room, added, removed, in_turn = {}, PATCH_BYTES, 0, 0, turns()
  ---@param file hh.FileDiff
  local function add(file)
    local hunks = file.hunks or ""
    added, removed = added + count_lines(hunks, "+"), removed + count_lines(hunks, "-")
    if room > 0 then
      local part = section(file)
      sections[#sections + 1], room = part, room - #json.encode(part) -- as a frame will hold it
    end
  end
  for _, file in ipairs(files) do
    in_turn(add, file)
  end
  local rest = #files > #sections and ("Not shown: %s\n"):format(text.count(#files - #sections, "more file")) or nil
  return table.concat(tables.join(sections, { rest })), added, removed
end

return diff
