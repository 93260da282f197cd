-- Brings a tree up to date. It looks at the names that the helper's watches report, lists the folders that have no
-- watch, and fetches only the files that have changed. Ignored folders are entered only for what git tracks.
local Ignore = require("hh.workspace.history.tree.ignore")
local Tree = require("hh.workspace.history.tree")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_ENTRIES, PATH_BYTES, RULES_BYTES = 500000, 3000, 1024 * 1024
local GIT_BYTES, PART_BYTES = 1024 * 1024 * 1024, 1024 * 1024
local RECORD = entry.RECORD_BYTES
local REGULAR = 0x8000
local GONE = { ENOENT = true, ENOTDIR = true, ELOOP = true }
local RULE_FILES = { exclude = ".git/info/exclude", gitignore = ".gitignore" }

---@class hh.Listing
---@field folder hh.Folder
---@field records table<string, string> by name
---@field names? table<string, any> the only ones that were looked at
---@field stamp integer

---@class hh.Unread
---@field folder hh.Folder
---@field name string
---@field found hh.FileEntry
---@field digests? string[] of the parts so far
---@field gap? hh.Gap

---@class hh.Scan
---@field package tree hh.Tree
---@field package files hh.Files
---@field package ignore hh.Ignore
---@field package keep fun(bytes: string): string?, string?
---@field package share fun()
---@field package is_first boolean it lists every folder anyway
local Scan = {}
Scan.__index = Scan

---@package
---@param folder hh.Folder
---@param bytes string
---@return hh.Listing? listing nothing if the helper lied
function Scan:parse(folder, bytes)
  local records, at, last = {}, 5, #bytes - 8
  while at <= last do
    local stop = bytes:find("\0", at + RECORD, true) or math.maxinteger
    local name = bytes:sub(at + RECORD, stop - 1)
    if stop > last or not Tree.is_name(name) then
      return nil
    end
    records[name], at = bytes:sub(at, at + RECORD - 1), stop + 1
    self.share()
  end
  return last >= 4 and { folder = folder, records = records, stamp = string.unpack("<i8", bytes, at) } or nil
end

---@package
---@param listings hh.Listing[]
---@return hh.Listing[] each before those inside it
function Scan:outer_first(listings)
  local by_length, ordered = {}, {}
  for _, listing in ipairs(listings) do
    local length = #listing.folder.prefix
    by_length[length] = by_length[length] or {}
    table.insert(by_length[length], listing)
    self.share()
  end
  for _, length in ipairs(tables.keys(by_length)) do
    table.move(by_length[length], 1, #by_length[length], #ordered + 1, ordered)
  end
  return ordered
end

---@package
---@param folders hh.Folder[] to be listed whole
---@return hh.Listing[] listings of those that have changed, and of the touched names in others
---@return string? problem
function Scan:list(folders)
  local tree, listings, asked, whole = self.tree, {}, {}, {}
  for index, folder in ipairs(folders) do
    asked[index], whole[folder] = { folder = folder }, true
    self.share()
  end
  for folder, names in pairs(tree.touched) do
    if not whole[folder] then
      table.insert(listings, { folder = folder, records = {}, names = names, stamp = 0 })
      for name in pairs(names) do
        asked[#asked + 1] = { listing = listings[#listings], name = name }
        self.share()
      end
    end
    self.share()
  end
  tree.touched, tree.touches = {}, 0
  local room, spare, names = 2 * MOST_ENTRIES * (RECORD + 32), tree:spare_watches(), #asked
  local problem = self.files:each(asked, function(item)
    if item.name then
      return { verb = "S", path = item.listing.folder.prefix .. item.name }
    end
    spare = spare - 1
    return { verb = "L", path = item.folder.prefix .. ".", stamp = item.folder.stamp, limit = spare >= 0 and 1 or 0 }
  end, function(item, bytes, code)
    if code and code ~= "EACCES" and not GONE[code] then
      return ("cannot list a folder (%s)"):format(code)
    elseif item.name then
      local known = code == "EACCES" and item.listing.folder.entries[item.name] or bytes
      item.listing.records[item.name] = known and #known >= RECORD and known:sub(1, RECORD) or nil
    elseif GONE[code] then
      table.insert(listings, { folder = item.folder, records = {}, stamp = 0 })
    elseif bytes then
      room, names = room - #bytes, names + #bytes // RECORD
      tree:expect(names)
      local listing = room >= 0 and #bytes > 4 and self:parse(item.folder, bytes)
      if not listing and #bytes ~= 4 then
        return room < 0 and "the workspace has too many files" or "the helper sent a malformed listing"
      end
      tree:set_watch(item.folder, (string.unpack("<i4", bytes)))
      listings[#listings + 1] = listing or nil
    end
  end)
  return self:outer_first(listings), problem
end

---Reads the ignore files that may have changed.
---@package
---@param listings hh.Listing[]
---@return string? problem
function Scan:read_rules(listings)
  local tree, wanted = self.tree, {}
  for _, listing in ipairs(listings) do
    local folder = listing.folder
    ---@param name string
    ---@param kind string
    local function want(name, kind)
      local is_gone = folder.rules[kind] and (not listing.names or listing.names[name])
      wanted[#wanted + 1] = (listing.records[name] or is_gone) and { folder = folder, kind = kind } or nil
    end
    if not folder.in_git then
      want(".git", "exclude")
      want(".gitignore", "gitignore")
    elseif folder.seen and ("/" .. folder.prefix):find("/%.git/info/$") then
      table.insert(wanted, { folder = folder.parent.parent, kind = "exclude" })
    end
    self.share()
  end
  local room = 16 * RULES_BYTES
  return self.files:each(wanted, function(file)
    return { verb = "G", path = file.folder.prefix .. RULE_FILES[file.kind], mode = REGULAR, limit = RULES_BYTES }
  end, function(file, bytes)
    local rules = bytes and text.decode(bytes:sub(RECORD + 1)) or ""
    room = room - #rules
    if #rules > RULES_BYTES or room < 0 then
      return "the workspace's ignore files are too large"
    end
    local has_rule = ("\n" .. rules):find("\n[^#\r\n]")
    if file.folder.rules[file.kind] ~= (has_rule and rules or nil) then
      file.folder.rules[file.kind], tree.new_rules = has_rule and rules or nil, tree.new_rules or file.folder.seen
    end
  end)
end

---Applies the ignore rules to new names. The others keep their answer until a scan reapplies the rules, so a task
---cannot hide its work by ignoring it, nor make an ignored file seem its own by removing the rule.
---@package
---@param listings hh.Listing[]
---@return table<string, boolean>? ignored by path, for the names that were checked
---@return string? problem
function Scan:check_ignored(listings)
  local candidates = {}
  for _, listing in ipairs(listings) do
    local folder = listing.folder
    for name, record in pairs(folder.in_git and {} or listing.records) do
      local kind = entry.kind(record)
      local is_new = entry.kind(folder.entries[name]) ~= kind or folder.reapply_ignores
      if is_new and name ~= ".git" and #folder.prefix + #name <= PATH_BYTES then
        candidates[#candidates + 1] = { folder = folder, name = name, is_folder = kind == "folder" }
      end
      self.share()
    end
  end
  local ignored, problem = self.ignore:check(candidates)
  if not ignored then
    return nil, problem
  end
  for _, candidate in ipairs(candidates) do
    local path = candidate.folder.prefix .. candidate.name
    ignored[path] = ignored[path] or false
    self.share()
  end
  return ignored
end

---@package
---@param folder hh.Folder
---@param name string
---@param found hh.FileEntry
---@param ignored? boolean
---@return hh.Gap?
function Scan:gap_of(folder, name, found, ignored)
  if folder.in_git and (name:find("%.lock$") or name:find("^tmp_")) then
    return "passing" -- to put one back would stop git
  elseif ignored and not self.tree:is_tracked(folder, name) then
    return "ignored"
  elseif found.kind == "special" then
    return "special"
  elseif #folder.prefix + #name > PATH_BYTES then
    return "deep"
  end
  return not folder.in_git and found.size > entry.LARGE_BYTES and "large" or nil
end

---@param folder hh.Folder
---@param old hh.FileEntry?
---@param found hh.FileEntry
---@return boolean? whether the content that is held is still right
local function is_current(folder, old, found)
  if not (old and old.content) then
    return false
  end
  -- An object is named after its content, so a copy of the sandbox need not send those again.
  local is_object = folder.in_git and (folder.prefix:find("/objects/%x%x/$") or folder.prefix:find("/objects/pack/$"))
  return old.stamp == found.stamp and not old.fresh or is_object and old.inode ~= found.inode and old.size == found.size
end

---Records the changes that need no file to be read.
---@package
---@param listings hh.Listing[]
---@param is_ignored table<string, boolean>
---@return hh.Unread[] unread
---@return hh.Folder[] new
function Scan:apply(listings, is_ignored)
  local tree, unread, new, git_bytes = self.tree, {}, {}, self.tree.git_bytes
  ---@param folder hh.Folder
  ---@param name string
  ---@param record string
  local function take(folder, name, record)
    local path, old, found = folder.prefix .. name, entry.unpack(folder.entries[name]), assert(entry.unpack(record))
    local gap =
      self:gap_of(folder, name, found, is_ignored[path] or is_ignored[path] == nil and tree.ignored[path] ~= nil)
    local is_held = not gap and is_current(folder, old, found)
    if folder.in_git and not (gap or is_held) and found.size > PART_BYTES then
      gap = (found.size > GIT_BYTES - git_bytes) and "large" or nil
      git_bytes = git_bytes + (gap and 0 or found.size)
    end
    if gap or found.kind == "folder" then
      new[#new + 1] = tree:set(folder, name, record .. (gap or ""), self.share)
    elseif not is_held then
      unread[#unread + 1] = { folder = folder, name = name, found = found }
      local was_linked = tree.linked[path] and old and old.inode == found.inode
      tree.new_link = tree.new_link or entry.is_linked(record) and not (was_linked or folder.in_git or self.is_first)
    elseif old and old.stamp ~= found.stamp then
      tree:set(folder, name, record .. old.content)
    end
  end
  for _, listing in ipairs(listings) do
    local folder = listing.folder
    if tree.folders[folder.prefix] == folder then
      folder.stamp = 0
      for name in pairs(listing.names or folder.entries) do
        if not listing.records[name] then
          tree:set(folder, name, nil, self.share)
        end
        self.share()
      end
      for name, record in pairs(listing.records) do
        take(folder, name, record)
        self.share()
      end
      folder.seen = true
    end
  end
  return unread, new
end

---Fetches files. Those of a .git come in parts, since a pack may be very large.
---@package
---@param unread hh.Unread[]
---@return string? problem
function Scan:fetch(unread)
  local tree, parts = self.tree, {}
  for _, file in ipairs(unread) do
    local is_split = file.folder.in_git and file.found.size > PART_BYTES
    for offset = 0, is_split and file.found.size - 1 or 0, PART_BYTES do
      parts[#parts + 1] = { file = file, offset = offset, is_split = is_split }
    end
    self.share()
  end
  return self.files:each(parts, function(part)
    local file, limit = part.file, part.is_split and PART_BYTES - 1 or entry.LARGE_BYTES
    return {
      verb = "G",
      path = file.folder.prefix .. file.name,
      mode = file.found.mode,
      limit = limit,
      stamp = part.offset,
    }
  end, function(part, bytes, code)
    local file, size = part.file, #(bytes or "") - RECORD ---@type hh.Unread, integer
    file.digests = file.digests or {}
    if
      not bytes
      or size < 0
      or part.is_split and assert(entry.unpack(bytes:sub(1, RECORD))).stamp ~= file.found.stamp
    then
      file.gap = "unreadable"
    elseif size > entry.LARGE_BYTES then
      file.gap = "large"
    else
      local digest, problem = self.keep(bytes:sub(RECORD + 1, part.is_split and RECORD + PART_BYTES or -1))
      if not digest then
        return problem
      end
      table.insert(file.digests, digest)
    end
    local is_last = not part.is_split or part.offset + PART_BYTES >= file.found.size
    if is_last and tree.folders[file.folder.prefix] == file.folder then -- a file may have taken that folder's place
      local packed = file.gap and file.found.packed .. file.gap or bytes:sub(1, RECORD) .. table.concat(file.digests)
      tree:set(file.folder, file.name, code ~= "ENOENT" and packed or nil, self.share)
    end
  end)
end

---@package
---@param listings hh.Listing[]
---@return hh.Folder[]? new those that are still to be listed
---@return string? problem
function Scan:update(listings)
  local is_ignored, problem = self:check_ignored(listings)
  if not is_ignored then
    return nil, problem
  end
  local unread, new = self:apply(listings, is_ignored)
  local count = self.tree.count
  for _, file in ipairs(unread) do
    count = count + (file.folder.entries[file.name] and 0 or 1)
    self.share()
  end
  if count > MOST_ENTRIES then
    return nil, ("the workspace has over %d files that no .gitignore leaves out"):format(MOST_ENTRIES)
  end
  problem = self:fetch(unread)
  if problem then
    return nil, problem
  end
  for _, listing in ipairs(listings) do
    listing.folder.stamp = listing.stamp
    listing.folder.reapply_ignores = listing.names and listing.folder.reapply_ignores
  end
  return new
end

---@param set table<hh.Folder, true>
---@return hh.Folder[]
local function listed(set)
  local folders = {}
  for folder in pairs(set) do
    folders[#folders + 1] = folder
  end
  return folders
end

---What is left to do once every known change is in: names that git has begun to track, and files' other names.
---@package
---@return hh.Folder[]
function Scan:follow_up()
  local tree = self.tree
  for path, folder in pairs(tree.new_index and tree.ignored or {}) do
    local name = path:sub(#folder.prefix + 1)
    if tree:is_tracked(folder, name) then
      tree:touch(folder, name)
    end
    self.share()
  end
  tree.new_index = nil
  if tree.new_link then
    tree.new_link = nil
    tree:distrust()
    return listed(tree.unwatched)
  end
  return {}
end

---@package
---@param reapply_ignores? boolean
---@return string? problem
function Scan:run(reapply_ignores)
  local tree, is_followed = self.tree, false
  for path, folder in pairs(tree.linked) do
    tree:touch(folder, path:sub(#folder.prefix + 1))
    self.share()
  end
  local folders = listed(tree.unwatched) ---@type hh.Folder[]?
  while folders do
    local listings, problem = self:list(folders)
    problem = problem or self:read_rules(listings)
    if not problem and reapply_ignores and tree.new_rules then
      folders, reapply_ignores, tree.new_rules = {}, false, nil
      for _, folder in pairs(tree.folders) do
        folder.stamp, folder.reapply_ignores, folders[#folders + 1] = 0, true, folder
      end
    elseif not problem then
      folders, problem = self:update(listings)
    end
    if problem or not folders then
      return problem
    elseif not (folders[1] or is_followed) then
      folders, is_followed = self:follow_up(), true
    end
    folders = (folders[1] or next(tree.touched)) and folders or nil
  end
end

local scan = {}

---Asks the helper what has changed, and reads none of it yet.
---@param tree hh.Tree
---@param files hh.Files
---@return boolean any
---@return string? problem
function scan.drain(tree, files)
  local any = false
  local problem = files:each({ "" }, function(path)
    return { verb = "W", path = path }
  end, function(_, bytes)
    any = tree:hear(bytes or "")
  end)
  return any, problem
end

---After one that fails or is cancelled, the tree keeps what it has learnt, but must be distrusted.
---@param tree hh.Tree
---@param files hh.Files
---@param keep fun(bytes: string): string?, string? stores a content, and gives its digest or a problem
---@param reapply_ignores? boolean apply changed ignore rules to the names that were seen before
---@return string? problem
function scan.run(tree, files, keep, reapply_ignores)
  local ignore <close> = Ignore.new()
  local self = setmetatable({ tree = tree, files = files, keep = keep, ignore = ignore, share = fiber.sharing() }, Scan)
  self.is_first = not tree.folders[""].seen
  return select(2, scan.drain(tree, files)) or self:run(reapply_ignores)
end

return scan
