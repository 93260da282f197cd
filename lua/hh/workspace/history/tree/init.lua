-- The workspace as it was last seen, and where it may have changed since. scan.lua brings it up to date.
local collector = require("hh.util.collector")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local read_index = require("hh.workspace.history.tree.index")

local MOST_WATCHES = 20000 -- the kernel's allowance may be shared with the owner's own programs
local MOST_TRACKED, NAME_BYTES = 1000000, 1024
local MOST_TOUCHES = 100000 -- past which it is quicker to list every folder
local MANY = 1000 -- names, with which a full round of the collector begins to be felt
local EVENT = "<i4I4I4s4"
local MOVED_TO, CREATE, MOVE_OR_DELETE, OVERFLOW, WATCH_GONE, IS_FOLDER = 0x80, 0x100, 0x2c0, 0x4000, 0x8000, 1 << 30

---@class hh.Folder
---@field prefix string its path and a slash, or nothing for the top
---@field parent? hh.Folder
---@field in_git? boolean it is a .git, or lies in one
---@field entries table<string, string> packed, by name
---@field stamp integer of its last listing; 0 to have it listed again
---@field rules table<"exclude"|"gitignore", string?>
---@field watch? integer
---@field seen? boolean
---@field reapply_ignores? boolean the ignore rules are to be applied afresh
---@field tracked? { index: string, paths: table<string, true> } by its repository, with the folders above them

---@class hh.Tree
---@field store hh.ContentStore
---@field folders table<string, hh.Folder> by prefix
---@field count integer of entries
---@field git_bytes integer of the files that it holds from a .git
---@field clock integer the sandbox's, in nanoseconds, when the last scan began
---@field unwatched table<hh.Folder, true> these are listed at each scan
---@field touched table<hh.Folder, table<string, integer>> the events of each name
---@field touches integer since the last listing
---@field rewritten table<string, true> paths that were made and then replaced, as `sed -i` does
---@field ignored table<string, hh.Folder> by path
---@field linked table<string, hh.Folder> files with another name, a write by which brings no event
---@field new_link? boolean a file has got a second name, and the first had no event
---@field new_rules? boolean they have changed since they were applied to all
---@field new_index? boolean an index has changed since the ignored names were looked up in it
---@field private watches table<integer, hh.Folder>
---@field private pace? table the collector's, while it is large
---@field private watching integer
---@field private on_change fun(path: string, before: string?, after: string?)
local Tree = {}
Tree.__index = Tree

---@param store hh.ContentStore
---@param on_change fun(path: string, before: string?, after: string?) gets packed entries
---@return hh.Tree
function Tree.new(store, on_change)
  local top = { prefix = "", entries = {}, stamp = 0, rules = {} }
  local self = { store = store, on_change = on_change, folders = { [""] = top }, unwatched = { [top] = true } }
  self.count, self.git_bytes, self.clock, self.watching, self.touches = 0, 0, 0, 0, 0
  self.touched, self.rewritten, self.ignored, self.linked, self.watches = {}, {}, {}, {}, {}
  return setmetatable(self, Tree)
end

---@param more integer names that it is about to get
function Tree:expect(more)
  self.pace = self.pace or self.count + more > MANY and collector.for_large_heap() or nil
end

function Tree:close()
  local pace <close> = self.pace
  self.pace = nil
  if pace then
    fiber.shield(collector.clear_garbage, fiber.sharing())
  end
end

---@param path string
---@return string prefix of its folder
---@return string name
function Tree.split(path)
  local prefix = path:match("^.*/") or ""
  return prefix, path:sub(#prefix + 1)
end

---@param path string
---@return string? packed
---@return boolean placed whether the folder that would hold it is known
function Tree:packed(path)
  local prefix, name = Tree.split(path)
  local folder = self.folders[prefix]
  return folder and folder.entries[name], folder ~= nil
end

---@param path string
---@return hh.FileEntry? entry
---@return boolean placed
function Tree:get(path)
  local packed, placed = self:packed(path)
  return entry.unpack(packed), placed
end

---@param path string
---@return hh.Gap? why the tree cannot say what is there
function Tree:gap_at(path)
  local found, placed = self:get(path)
  if placed then
    return found and found.gap
  end
  return self:gap_at(Tree.split(path):sub(1, -2))
end

---@param path string
---@return string? bytes
function Tree:read(path)
  local content = (self:get(path) or {}).content
  return content and self.store:get(content)
end

---@param visit fun(path: string, packed: string)
function Tree:each(visit)
  local share = fiber.sharing()
  for prefix, folder in pairs(self.folders) do
    for name, packed in pairs(folder.entries) do
      visit(prefix .. name, packed)
      share()
    end
  end
end

---@param folder hh.Folder
---@param watch integer? nil, or below 0, if it has none
function Tree:set_watch(folder, watch)
  if folder.watch then
    self.watches[folder.watch], self.watching = nil, self.watching - 1
  end
  folder.watch = watch and watch >= 0 and watch or nil
  if folder.watch then
    if self.watches[folder.watch] then -- it has been moved here
      self:set_watch(self.watches[folder.watch], nil)
    end
    self.watches[folder.watch], self.watching = folder, self.watching + 1
  end
  self.unwatched[folder] = not folder.watch and self.folders[folder.prefix] == folder or nil
end

---@return integer how many more folders may be watched
function Tree:spare_watches()
  return MOST_WATCHES - self.watching
end

---Has the next scan list a folder, and all below it.
---@param folder? hh.Folder the top by default
function Tree:distrust(folder)
  local pending, share = { folder or self.folders[""] }, fiber.sharing()
  while pending[1] do
    folder = table.remove(pending)
    self:set_watch(folder, nil)
    for name, packed in pairs(folder.entries) do
      pending[#pending + 1] = #packed == entry.RECORD_BYTES and self.folders[folder.prefix .. name .. "/"] or nil
      share()
    end
  end
end

---Has the next scan look at one name.
---@param folder hh.Folder
---@param name string
---@param events? integer
function Tree:touch(folder, name, events)
  local names = self.touched[folder] or {}
  self.touches = self.touches + (names[name] and 0 or 1)
  self.touched[folder], names[name] = names, (names[name] or 0) | (events or 0)
  self:expect(self.touches)
  if names[name] & (CREATE | MOVED_TO) == CREATE | MOVED_TO then
    self.rewritten[folder.prefix .. name] = true
  end
end

---@param name string
---@return boolean whether it could be a name in a folder
function Tree.is_name(name)
  return name ~= "" and name ~= "." and name ~= ".." and #name <= NAME_BYTES and not name:find("/", 1, true)
end

---Takes in the helper's reply to a drain: its clock, then inotify's events.
---@param bytes string
---@return boolean whether there were any
function Tree:hear(bytes)
  local at, share = 9, fiber.sharing()
  self.clock = #bytes >= 8 and string.unpack("<i8", bytes) or self.clock
  while at <= #bytes do
    local whole, watch, events, _, name, after = pcall(string.unpack, EVENT, bytes, at)
    if not whole or events & OVERFLOW ~= 0 or self.touches > MOST_TOUCHES then
      self:distrust()
      break
    end
    local folder = self.watches[watch]
    name, at = name:match("^%Z*"), after
    if folder and events & WATCH_GONE ~= 0 then
      self:distrust(folder)
    elseif folder and Tree.is_name(name) then
      self:touch(folder, name, events)
      local inner = events & IS_FOLDER ~= 0 and self.folders[folder.prefix .. name .. "/"]
      if inner and inner.watch and events & (CREATE | MOVE_OR_DELETE) ~= 0 then
        self:distrust(inner)
      end
    end
    share()
  end
  return #bytes > 8
end

---@param packed string?
---@return integer
local function stored_bytes(packed)
  return entry.content(packed) and assert(entry.unpack(packed)).size or 0
end

---@param folder hh.Folder
---@param name string
---@param packed string?
---@param share? fun() is called along the way, if a whole folder goes
---@return hh.Folder? made
function Tree:set(folder, name, packed, share)
  local old, path = folder.entries[name], folder.prefix .. name
  if old == packed then
    return nil
  end
  local inner, is_folder = self.folders[path .. "/"], packed and #packed == entry.RECORD_BYTES
  if inner and not is_folder then
    for child in pairs(inner.entries) do
      self:set(inner, child, nil, share)
      if share then
        share()
      end
    end
    self.folders[inner.prefix], self.touched[inner] = nil, nil
    self:set_watch(inner, nil)
  end
  folder.entries[name], self.count = packed, self.count + (packed and 1 or 0) - (old and 1 or 0)
  if folder.in_git then
    self.git_bytes = self.git_bytes + stored_bytes(packed) - stored_bytes(old)
    self.new_index = self.new_index or name == "index"
  else
    self.ignored[path] = packed and packed:sub(entry.RECORD_BYTES + 1) == "ignored" and folder or nil
    self.linked[path] = packed and entry.content(packed) and entry.is_linked(packed) and folder or nil
  end
  self:expect(0)
  self.on_change(path, old, packed)
  if is_folder and not inner then
    inner = { prefix = path .. "/", parent = folder, entries = {}, stamp = 0, rules = {} }
    inner.in_git = folder.in_git or name == ".git" or nil
    self.folders[inner.prefix], self.unwatched[inner] = inner, true
    return inner
  end
end

---Copies one entry of another tree, with the folders above it.
---@param other hh.Tree
---@param path string
function Tree:graft(other, path)
  local prefix, name = Tree.split(path)
  if not self.folders[prefix] then
    self:graft(other, prefix:sub(1, -2))
  end
  self:set(self.folders[prefix], name, other.folders[prefix].entries[name])
end

---Where a repository's files are. A submodule has a file that names the place.
---@param prefix string of the folder that holds the .git
---@return string prefix
function Tree:git_folder(prefix)
  local target = (self:read(prefix .. ".git") or ""):match("^gitdir: ([^\n]+)")
  while target and target:find("^%.%./") and prefix ~= "" do
    prefix, target = Tree.split(prefix:sub(1, -2)), target:sub(4)
  end
  return prefix .. (target or ".git") .. "/"
end

---@param git string a .git's prefix
---@return integer bytes in an object's name
function Tree:id_bytes(git)
  return (self:read(git .. "config") or ""):lower():find("objectformat%s*=%s*sha256") and 32 or 20
end

---@private
---@param top hh.Folder one that holds a .git
---@return table<string, true>
function Tree:tracked_in(top)
  local git = self:git_folder(top.prefix)
  local index = (self:get(git .. "index") or {}).content or ""
  if not top.tracked or top.tracked.index ~= index then
    local paths, room = {}, MOST_TRACKED
    for name in pairs(index ~= "" and self.folders[git].entries or {}) do
      local is_index = name == "index" or name:find("^sharedindex%.") -- a split one has most of its paths there
      read_index(is_index and self:read(git .. name) or "", is_index and self:id_bytes(git) or 0, function(path)
        while path and not paths[path] and room > 0 do
          paths[path], room, path = true, room - 1, path:match("^(.*)/")
        end
      end)
    end
    top.tracked = { index = index, paths = paths }
  end
  return top.tracked.paths
end

---@param folder hh.Folder
---@param name string
---@return boolean whether git tracks it, or anything in it
function Tree:is_tracked(folder, name)
  local top = folder ---@type hh.Folder?
  while top and not top.entries[".git"] do
    top = top.parent
  end
  return top ~= nil and self:tracked_in(top)[folder.prefix:sub(#top.prefix + 1) .. name] == true
end

return Tree
