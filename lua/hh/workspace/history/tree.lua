-- The workspace as it was last seen. A scan asks the helper about each folder, gets a listing only of
-- those that have changed, and fetches only the files that have. Ignored folders are never entered.
local entry = require("hh.workspace.history.entry")
local ignore = require("hh.workspace.history.ignore")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local turns = require("hh.async.turns")

local MOST_ENTRIES, PATH_BYTES, RULES_BYTES = 500000, 3000, 1024 * 1024
local RECORD = entry.RECORD_BYTES
local REGULAR = 0x8000
local GONE = { ENOENT = true, ENOTDIR = true, ELOOP = true }
local RULE_FILES = { exclude = ".git/info/exclude", gitignore = ".gitignore" }

---@class hh.Folder
---@field prefix string its path and a slash, or nothing for the top
---@field entries table<string, string> packed, by name
---@field stamp integer of its last listing; 0 to have it listed again
---@field rules table<"exclude"|"gitignore", string?>
---@field seen? boolean
---@field reapply_ignores? boolean the ignore rules are to be applied afresh

---@class hh.Listing
---@field folder hh.Folder
---@field records table<string, string> by name
---@field stamp integer

---@class hh.Tree
---@field private folders table<string, hh.Folder> by prefix
---@field private count integer of entries
---@field private new_rules? boolean they have changed since they were applied to all
---@field private keep fun(bytes: string): string?, string?
---@field private on_change fun(path: string, before: string?, after: string?)
local Tree = {}
Tree.__index = Tree

Tree.LARGE_BYTES = 10 * 1024 * 1024

---@param prefix string
---@return hh.Folder
local function new_folder(prefix)
  return { prefix = prefix, entries = {}, stamp = 0, rules = {} }
end

---@param keep fun(bytes: string): string?, string? stores a content, and gives its digest or a problem
---@param on_change fun(path: string, before: string?, after: string?) gets packed entries
---@return hh.Tree
function Tree.new(keep, on_change)
  return setmetatable({ folders = { [""] = new_folder("") }, count = 0, keep = keep, on_change = on_change }, Tree)
end

---@param path string
---@return hh.FileEntry? entry
---@return boolean placed whether the folder that would hold it is known
function Tree:get(path)
  local prefix = path:match("^.*/") or ""
  local folder = self.folders[prefix]
  return entry.unpack(folder and folder.entries[path:sub(#prefix + 1)]), folder ~= nil
end

---@param visit fun(digest: string)
function Tree:each_content(visit)
  for _, folder in pairs(self.folders) do
    for _, packed in pairs(folder.entries) do
      local digest = entry.content(packed)
      if digest then
        visit(digest)
      end
    end
  end
end

---@param candidates hh.Candidate[]
---@return table<string, true>? ignored by path, under the rules of the last scan
---@return string? problem
function Tree:ignored(candidates)
  return ignore(candidates, function(prefix)
    local rules = self.folders[prefix] and self.folders[prefix].rules or {}
    return next(rules) and (rules.exclude or "") .. "\n" .. (rules.gitignore or "") or nil
  end)
end

---@private
---@param folder hh.Folder
---@param name string
---@param packed string?
---@return hh.Folder? made
function Tree:set(folder, name, packed)
  local old, path = folder.entries[name], folder.prefix .. name
  if old == packed then
    return nil
  end
  folder.entries[name], self.count = packed, self.count + (packed and 1 or 0) - (old and 1 or 0)
  self.on_change(path, old, packed)
  local inner, is_folder = self.folders[path .. "/"], packed and #packed == RECORD
  if is_folder and not inner then
    self.folders[path .. "/"] = new_folder(path .. "/")
    return self.folders[path .. "/"]
  elseif inner and not is_folder then
    self.folders[inner.prefix] = nil
    for child in pairs(inner.entries) do
      self:set(inner, child, nil)
    end
  end
end

---@param folder hh.Folder
---@param bytes string
---@return hh.Listing? listing nothing if the helper lied
local function parse(folder, bytes)
  local records, at, last = {}, 1, #bytes - 8
  while at <= last do
    local stop = bytes:find("\0", at + RECORD, true) or math.maxinteger
    local name = bytes:sub(at + RECORD, stop - 1)
    if stop > last or name == "" or name == "." or name == ".." or name:find("/", 1, true) then
      return nil
    end
    records[name], at = bytes:sub(at, at + RECORD - 1), stop + 1
  end
  return last >= 0 and { folder = folder, records = records, stamp = string.unpack("<i8", bytes, at) } or nil
end

---@param files hh.Files
---@param folders hh.Folder[]
---@return hh.Listing[] listings of those that have changed, each before those inside it
---@return string? problem
local function list(files, folders)
  local listings, room = {}, 2 * MOST_ENTRIES * (RECORD + 32)
  local problem = files:each(folders, function(folder)
    return { verb = "L", path = folder.prefix .. ".", stamp = folder.stamp }
  end, function(folder, bytes, code)
    if GONE[code] then
      table.insert(listings, { folder = folder, records = {}, stamp = 0 })
    elseif code and code ~= "EACCES" then
      return ("cannot list a folder (%s)"):format(code)
    elseif bytes and bytes ~= "" then
      room = room - #bytes
      local listing = room >= 0 and parse(folder, bytes)
      if not listing then
        return room < 0 and "the workspace has too many files" or "the helper sent a malformed listing"
      end
      table.insert(listings, listing)
    end
  end)
  table.sort(listings, function(a, b)
    return #a.folder.prefix < #b.folder.prefix
  end)
  return listings, problem
end

---Reads the ignore files of the listed folders. A repository's own are read in any case, since no listing
---shows when they change.
---@private
---@param files hh.Files
---@param folders hh.Folder[]
---@param listings hh.Listing[]
---@return string? problem
function Tree:read_rules(files, folders, listings)
  local listed, wanted = {}, {}
  for _, listing in ipairs(listings) do
    listed[listing.folder] = listing.records
  end
  for _, folder in ipairs(folders) do
    local names = listed[folder]
    if (names or folder.entries)[".git"] or folder.rules.exclude then
      table.insert(wanted, { folder = folder, kind = "exclude" })
    end
    if names and (names[".gitignore"] or folder.rules.gitignore) then
      table.insert(wanted, { folder = folder, kind = "gitignore" })
    end
  end
  local room = 16 * RULES_BYTES
  return files:each(wanted, function(file)
    return { verb = "G", path = file.folder.prefix .. RULE_FILES[file.kind], mode = REGULAR, limit = RULES_BYTES }
  end, function(file, bytes)
    local rules = bytes and text.decode(bytes:sub(RECORD + 1)) or ""
    room = room - #rules
    if #rules > RULES_BYTES or room < 0 then
      return "the workspace's ignore files are too large"
    end
    local has_rule = ("\n" .. rules):find("\n[^#\r\n]")
    if file.folder.rules[file.kind] ~= (has_rule and rules or nil) then
      file.folder.rules[file.kind], self.new_rules = has_rule and rules or nil, self.new_rules or file.folder.seen
    end
  end)
end

---Applies the ignore rules to new names. The others keep their answer until a scan reapplies the rules, so a task
---cannot hide its work by ignoring it, nor make an ignored file seem its own by removing the rule.
---@private
---@param listings hh.Listing[]
---@return table<string, boolean>? ignored by path, for the names that were checked
---@return string? problem
function Tree:check_ignored(listings)
  local candidates, is_ignored, in_turn = {}, {}, turns()
  ---@param folder hh.Folder
  ---@param name string
  ---@param record string
  local function consider(folder, name, record)
    local old, kind = entry.unpack(folder.entries[name]), assert(entry.unpack(record)).kind
    local is_new = not old or old.kind ~= kind or folder.reapply_ignores
    if is_new and name ~= ".git" and #folder.prefix + #name <= PATH_BYTES then
      candidates[#candidates + 1] = { prefix = folder.prefix, name = name, is_folder = kind == "folder" }
      is_ignored[folder.prefix .. name] = false
    end
  end
  for _, listing in ipairs(listings) do
    for name, record in pairs(listing.records) do
      in_turn(consider, listing.folder, name, record)
    end
  end
  local ignored, problem = self:ignored(candidates)
  return ignored and tables.merge(is_ignored, ignored), problem
end

---@param path string
---@param name string
---@param found hh.FileEntry
---@param ignored? boolean
---@return hh.Gap?
local function gap_of(path, name, found, ignored)
  if name == ".git" then
    return "git"
  elseif ignored then
    return "ignored"
  elseif found.kind == "special" then
    return "special"
  elseif #path > PATH_BYTES then
    return "deep"
  end
  return found.size > Tree.LARGE_BYTES and "large" or nil
end

---Records the changes that need no file to be read.
---@private
---@param listings hh.Listing[]
---@param is_ignored table<string, boolean>
---@return { folder: hh.Folder, name: string, record: string }[] unread files
---@return hh.Folder[] new folders
function Tree:apply_listings(listings, is_ignored)
  local unread, new, in_turn = {}, {}, turns()
  ---@param folder hh.Folder
  ---@param name string
  ---@param record string
  local function take(folder, name, record)
    local path, old, found = folder.prefix .. name, entry.unpack(folder.entries[name]), assert(entry.unpack(record))
    local ignored = is_ignored[path] or is_ignored[path] == nil and old and old.gap == "ignored"
    local gap = gap_of(path, name, found, ignored)
    if gap or found.kind == "folder" then
      new[#new + 1] = self:set(folder, name, record .. (gap or ""))
    elseif not (old and old.content and old.stamp == found.stamp and not old.fresh) then
      unread[#unread + 1] = { folder = folder, name = name, record = record }
    end
  end
  for _, listing in ipairs(listings) do
    local folder = listing.folder
    if self.folders[folder.prefix] == folder then
      folder.stamp, folder.seen = 0, true
      for name in pairs(folder.entries) do
        if not listing.records[name] then
          in_turn(self.set, self, folder, name, nil)
        end
      end
      for name, record in pairs(listing.records) do
        in_turn(take, folder, name, record)
      end
    end
  end
  return unread, new
end

---@private
---@param files hh.Files
---@param unread { folder: hh.Folder, name: string, record: string }[]
---@return string? problem
function Tree:fetch(files, unread)
  return files:each(unread, function(file)
    local mode = assert(entry.unpack(file.record)).mode
    return { verb = "G", path = file.folder.prefix .. file.name, mode = mode, limit = Tree.LARGE_BYTES }
  end, function(file, bytes, code)
    local packed, size = nil, #(bytes or "") - RECORD
    if bytes and size >= 0 and size <= Tree.LARGE_BYTES then
      local digest, problem = self.keep(bytes:sub(RECORD + 1))
      if not digest then
        return problem
      end
      packed = bytes:sub(1, RECORD) .. digest
    elseif code ~= "ENOENT" then
      packed = file.record .. (bytes and "large" or "unreadable")
    end
    if self.folders[file.folder.prefix] == file.folder then -- a file may have taken the place of that folder
      self:set(file.folder, file.name, packed)
    end
  end)
end

---@private
---@param files hh.Files
---@param listings hh.Listing[]
---@return hh.Folder[]? new those that are still to be listed
---@return string? problem
function Tree:update(files, listings)
  local is_ignored, problem = self:check_ignored(listings)
  if not is_ignored then
    return nil, problem
  end
  local unread, new = self:apply_listings(listings, is_ignored)
  local arriving = tables.filter(unread, function(file) -- these are counted only once they have been read
    return not file.folder.entries[file.name]
  end)
  if self.count + #arriving > MOST_ENTRIES then
    return nil, ("the workspace has over %d files that no .gitignore leaves out"):format(MOST_ENTRIES)
  end
  problem = self:fetch(files, unread)
  if problem then
    return nil, problem
  end
  for _, listing in ipairs(listings) do
    listing.folder.stamp, listing.folder.reapply_ignores = listing.stamp, nil
  end
  return new
end

---@private
---@param reapply_ignores? boolean
---@return hh.Folder[]
function Tree:all_folders(reapply_ignores)
  local all = {}
  for _, folder in pairs(self.folders) do
    all[#all + 1] = folder
    if reapply_ignores then
      folder.stamp, folder.reapply_ignores = 0, true
    end
  end
  return all
end

---Brings the tree up to date. One that fails or is cancelled keeps what it has learnt, for the next.
---@param files hh.Files
---@param reapply_ignores? boolean apply changed ignore rules to the names that were seen before
---@return string? problem
function Tree:scan(files, reapply_ignores)
  local folders = self:all_folders() ---@type hh.Folder[]?
  while folders and folders[1] do
    local listings, problem = list(files, folders)
    problem = problem or self:read_rules(files, folders, listings)
    if problem then
      return problem
    elseif reapply_ignores and self.new_rules then
      folders, reapply_ignores, self.new_rules = self:all_folders(true), false, nil
    else
      folders, problem = self:update(files, listings)
    end
    if problem then
      return problem
    end
  end
end

return Tree
