-- Which room is being opened. A room belongs to one project, so its record is found by the project's folder, its
-- room file and the name in that file, and never by a name alone.
local Checkout = require("hh.workspace.git.checkout")
local Lock = require("hh.util.lock")
local Record = require("hh.lifecycle.record")
local fiber = require("hh.async.fiber")
local labels = require("hh.sandbox.snapshots.labels")
local modules = require("hh.modules")
local names = require("hh.room.names")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local uv = require("luv")

local DEFAULT_NAME, MOST_NAMESAKES = "sandbox", 1000
local STEM_CHARACTERS = 27 -- which leaves space for a number
local HISTORY = "200" -- commits back, for one that a new clone of the project has too

local identity = {}

---How a room is opened. A script's has none of these.
---@class hh.Opening
---@field hosted? boolean by `hh host`
---@field folder? boolean as `hh DIR`
---@field fresh? boolean
---@field ask? fun(question: string): boolean? asks on the terminal, if there is one

---Closing it releases the room's locks.
---@class hh.Claimed
---@field record hh.Record
---@field remarks string[] for the owner

---@class hh.Project
---@field folder? string
---@field mark? string
---@field checkout? hh.Checkout

---A folder's inode with its time of birth, which a move keeps. File systems soon give the inode to another folder.
---@param folder string?
---@return string?
function identity.mark(folder)
  local stat = folder and uv.fs_stat(folder)
  return stat and ("%d %d.%09d"):format(stat.ino, stat.birthtime.sec, stat.birthtime.nsec)
end

---@param folder string?
---@return string? the same for its repository, which another `git init` or clone replaces
function identity.repository_mark(folder)
  return identity.mark(folder and folder .. "/.git")
end

---@param checkout hh.Checkout?
---@return string[]? the newest commit, and an old one
function identity.commits(checkout)
  local listed = checkout and checkout.git:run({ "rev-list", "--first-parent", "--max-count", HISTORY, "HEAD", "--" })
  return listed and listed ~= "" and { listed:match("^%x+"), listed:match("(%x+)%s*$") } or nil
end

---@param project hh.Project
---@param record hh.Record
---@return boolean? whether its repository has one of the record's commits; nil if either has none to compare
local function shares_history(project, record)
  local checkout = project.checkout
  if checkout and record.commits then
    local said = checkout.git:run({ "cat-file", "--batch-check" }, table.concat(record.commits, "\n") .. "\n")
    if said and said:find(" commit ") then
      return true
    elseif said and checkout:head() then
      return false
    end
  end
end

---@param project hh.Project
---@param record hh.Record
---@param has_repo boolean the folder is the workspace's source, and not just where a room file lies
---@return "same"|"perhaps"|nil
local function compare(project, record, has_repo)
  local same_path = record.project == project.folder
  if not (record.project and project.folder) or same_path and not has_repo then
    return same_path and "same" or nil
  end
  -- Where a file system keeps no time of birth, the inode alone proves nothing.
  local same_mark = record.mark == project.mark and (same_path or not record.mark:find(" 0%.0+$"))
  if not (same_path or same_mark) and identity.mark(record.project) == record.mark then
    return nil -- that project is still where it was
  end
  local related = shares_history(project, record)
  if same_mark and related ~= false or same_path and related then
    return "same"
  end
  local same_name = record.project:match("[^/]*$") == project.folder:match("[^/]*$")
  return (same_mark or related or same_name and related == nil) and "perhaps" or nil
end

---@param record hh.Record
---@param project hh.Project
---@return string
local function describe_owner(record, project)
  local fate = record.project == project.folder and "an earlier folder at this path"
    or record.project .. ", which has gone"
  return ("The room %s belongs to %s."):format(record.name, fate)
end

---@param folder string
---@return string a room's name that is as like the folder's as can be
local function stem_of(folder)
  local stem, count = "", 0
  for character in folder:match("[^/]*$"):gmatch(utf8.charpattern) do
    local longer = names.check(stem .. character) and stem .. character or stem:gsub("[^-]$", "%0-")
    if longer ~= stem and count < STEM_CHARACTERS then
      stem, count = longer, count + 1
    end
  end
  return stem ~= "" and (stem:gsub("%-$", "")) or "project"
end

---Takes the first of `stem`, `stem-2` and so on that no open room has.
---@param stem string
---@param most integer how many to try
---@param taken table<string, true> more that are not to be had
---@return hh.Lock?
---@return string name or the problem
local function take_name(stem, most, taken)
  for number = 1, most do
    local name = number == 1 and stem or ("%s-%d"):format(stem, number)
    if not taken[name] then
      local lock, problem, code = Lock.take(paths.lock(name))
      if lock then
        return lock, name
      elseif code ~= "EAGAIN" then
        return nil, ("cannot open the room: %s. Check XDG_STATE_HOME."):format(problem)
      end
    end
  end
  return nil, ("a room named %s is open already. Use `hh attach`, or give this one another name."):format(stem)
end

---A name that the user chose is never swapped, and a project's room keeps the one that it got.
---@param config hh.RoomConfig
---@param folder string? for `hh DIR`
---@param record hh.Record?
---@return hh.Lock?
---@return string name or the problem
local function name_for(config, folder, record)
  local fixed = config.name or folder and record and record.name
  if fixed then
    return take_name(fixed, 1, {})
  end
  local taken = {}
  for _, other in ipairs(Record.all()) do
    taken[other.name] = (folder or other.sleeps and not other.named) and true or taken[other.name]
  end
  return take_name(folder and stem_of(folder) or DEFAULT_NAME, MOST_NAMESAKES, taken)
end

---Keeps two rooms that open at once from both making a record for one project.
---@return hh.Lock?
---@return string? problem
local function lock_openings()
  while true do
    local lock, problem, code = Lock.take(paths.data("rooms", "opening.lock"))
    if code ~= "EAGAIN" then
      return lock, problem
    end
    fiber.sleep(0.01)
  end
end

---@param config hh.RoomConfig
---@param opening hh.Opening
---@return hh.Project
---@return string? file the room file's name, unless it is the default room's
local function project_of(config, opening)
  local is_default = opening.folder or config.file == modules.config_file("room.lua")
  local file = not is_default and config.file and uv.fs_realpath(config.file) or nil
  local checkout = config.sandbox.repo and Checkout.find(config.sandbox.repo)
  local folder = checkout and checkout.top or config.sandbox.repo or file and paths.parent(file)
  return { folder = folder, mark = identity.mark(folder), checkout = checkout }, file and file:match("[^/]*$")
end

---@param config hh.RoomConfig
---@param project hh.Project
---@param file string?
---@return hh.Record[] same
---@return hh.Record[] doubtful
local function search(config, project, file)
  local found = { same = {}, perhaps = {} }
  for _, record in ipairs(Record.all()) do
    local is_alike = record.file == file and (record.named and record.name or nil) == config.name
    local verdict = is_alike and compare(project, record, config.sandbox.repo ~= nil)
    if verdict then
      table.insert(found[verdict], record)
    end
  end
  return found.same, found.perhaps
end

---Asks whether the project is that of one of these rooms. With nobody to ask, it is not.
---@param doubtful hh.Record[]
---@param project hh.Project
---@param opening hh.Opening
---@param remarks string[] which this adds to
---@return hh.Record?
local function choose(doubtful, project, opening, remarks)
  for _, record in ipairs(opening.fresh and {} or doubtful) do
    if not opening.ask then
      local advice = " If this is that project, close this room unused, and open it on a terminal, which asks."
      table.insert(remarks, describe_owner(record, project) .. advice)
    elseif not record:is_open() and opening.ask(describe_owner(record, project) .. " Is this that project?") then
      return record
    end
  end
end

---@param record hh.Record
---@return string what its snapshots are filed under while another project has its path
local function displaced(record)
  return ("%s (an earlier folder, %s)"):format(record.project, record.mark)
end

---Snapshots are filed under their project's path. They follow a project that has moved, and do not pass to another
---that has taken its place. Call this before the record says where the project is now.
---@param record hh.Record
---@param project hh.Project
local function refile_snapshots(record, project)
  local others = tables.filter(Record.all(), function(other)
    return other.project and other.id ~= record.id
  end)
  ---@param folder string
  local function is_claimed(folder) -- by the project that is there now
    local mark = identity.mark(folder)
    return tables.first(others, function(other)
      return other.project == folder and other.mark == mark
    end) ~= nil
  end
  if record.project == project.folder and record.mark == project.mark then
    return
  end
  for _, other in ipairs(not is_claimed(project.folder) and others or {}) do
    if other.project == project.folder and other.mark ~= record.mark and shares_history(project, other) == false then
      labels.follow(other.project, displaced(other))
    end
  end
  if record.project then
    labels.follow(displaced(record), project.folder)
    if record.project ~= project.folder and not is_claimed(record.project) then
      labels.follow(record.project, project.folder)
    end
  end
end

---@param record hh.Record
---@param remarks string[]
---@param name_lock hh.Lock
---@param lock? hh.Lock the record's
---@return hh.Claimed
local function claimed(record, remarks, name_lock, lock)
  return setmetatable({ record = record, remarks = remarks }, {
    __close = function()
      local _ <close> = name_lock -- last, since `hh stop` waits for it
      local _ <close> = lock
    end,
  })
end

---Finds the room's record or makes one, and takes its locks. It waits only for a room that is kept.
---@param config hh.RoomConfig
---@param opening hh.Opening
---@return hh.Claimed?
---@return string? problem
---@return string? open the name of that project's room, if that is open already
function identity.claim(config, opening)
  if not (opening.hosted or config.sandbox.persist) then
    local lock, name = name_for(config)
    return lock and claimed(Record.new(name, false), {}, lock), name
  end
  local project, file = project_of(config, opening)
  local _ <close> = project.checkout
  local listing <close> = fiber.spawn(identity.commits, project.checkout)
  local remarks = select(2, Record.all())
  local same, doubtful = search(config, project, file)
  local chosen = not same[1] and choose(doubtful, project, opening, remarks) or nil
  local opening_lock <close>, problem = lock_openings()
  if not opening_lock then
    return nil, ("cannot open the room: %s. Check XDG_DATA_HOME."):format(problem)
  end
  same = same[1] and same or chosen and { chosen } or search(config, project, file)
  local record = tables.first(same, function(one)
    return not one:is_open()
  end)
  if same[1] and not record and opening.folder then
    return nil, ("this project's room is open already. `hh attach %s` shows it."):format(same[1].name), same[1].name
  end
  local name_lock, name = name_for(config, opening.folder and project.folder or nil, record)
  if not name_lock then
    return nil, name
  end
  record = record or Record.new(name, true)
  local lock, cause = Lock.take(record:lock_path())
  record = Record.read(record.id) or record -- as its last holder left it
  if record.project and record.project ~= project.folder then
    table.insert(remarks, ("This project was at %s. Its room has followed it."):format(record.project))
  end
  if lock and project.folder then
    refile_snapshots(record, project)
  end
  record.name, record.named, record.file = name, config.name and true, file
  record.project, record.mark, record.commits = project.folder, project.mark, listing:join()
  record.sleeps = (opening.folder or config.sandbox.persist) and true or nil
  local saved, fault = nil, cause
  if lock then
    saved, fault = record:save()
  end
  if not saved then
    local _ <close> = claimed(record, remarks, name_lock, lock)
    return nil, ("cannot open the room: %s. Try again, or free some space."):format(fault)
  end
  return (claimed(record, remarks, name_lock, lock))
end

---Whether a workspace that no record speaks for may be this project's: one that hh 0.1.0 or a script left.
---@param folder string? the room's `sandbox.repo`
---@param git_config string? that workspace's .git/config, in which a clone has the mark of its source
---@return boolean? nil if there is nothing to go by
function identity.is_clone_of(folder, git_config)
  local source = (git_config or ""):match('%[hh%][^[]*source = "?([%x ]+)')
  if source and folder then
    local checkout <close> = Checkout.find(folder)
    local own = checkout and { checkout:marks() } or {}
    return tables.first(own, function(mark)
      return source:find(mark, 1, true)
    end) ~= nil
  end
end

return identity
