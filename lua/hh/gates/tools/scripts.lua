-- Approved scripts and proposals. The bytes are kept here, on the host; the sandbox only gets copies.
local Mutex = require("hh.async.mutex")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local SOURCE_LIMIT = 64 * 1024
local SCRIPT_LIMIT, PROPOSAL_LIMIT, PROPOSALS_EACH = 64, 32, 8
local NAME_LIMIT, DESCRIPTION_LIMIT = 40, 600
local READ_SECONDS, COPIES_AT_ONCE = 5, 8

-- Arguments: the folder, then the names to keep.
local PRUNE = [[
set -e
folder=$1
shift
[ -d "$folder" ] && [ ! -L "$folder" ] || { rm -f "$folder"; mkdir -p "$folder"; }
chown "$(id -u)" "$folder"
chmod 755 "$folder"
cd "$folder"
for file in * .[!.]* ..?*; do
  for name; do [ "$file" != "$name" ] || continue 2; done
  [ ! -e "$file" ] && [ ! -L "$file" ] || rm -rf "./$file"
done
]]

-- Arguments: the folder and a name. stdin is the source.
local PUT = [[
set -e
cd "$1"
umask 077
cat >".new-$2"
chmod 555 ".new-$2"
[ ! -d "$2" ] || rm -rf "./$2"
mv -f ".new-$2" "./$2"
]]

---@class hh.Script
---@field name string
---@field source string
---@field digest string the start of its SHA-256
---@field description string
---@field origin string where it came from, for the owner
---@field by? string who proposed it

---@class hh.Scripts
---@field approved table<string, hh.Script>
---@field proposed table<string, hh.Script>
---@field private room hh.Room
---@field private filed table<string, hh.Script> what the folders held when they were last read
---@field private followed hh.Sandbox[] those that have copies: the room's, and its forks that are awake
---@field private mutex hh.Mutex
local Scripts = {}
Scripts.__index = Scripts

---The comment that follows the #! line.
---@param source string
---@return string?
local function description_in(source)
  local lines = {}
  for line in source:gmatch("\n([^\n]*)") do
    local words = line:match("^#+(.*)") or line:match("^%-%-(.*)") or line:match("^//(.*)")
    if not words then
      break
    end
    lines[#lines + 1] = text.trim(words)
  end
  return lines[1] and text.brief(table.concat(lines, " "), DESCRIPTION_LIMIT)
end

---@param name string
---@param bytes string
---@param origin string
---@return hh.Script?
---@return string? problem
local function parse(name, bytes, origin)
  local source = text.decode(bytes)
  if not name:find("^%l[%l%d_-]*$") or name:find("__") or #name > NAME_LIMIT then
    return nil, ("a script's name is up to %d lower-case letters, digits, - and _"):format(NAME_LIMIT)
  elseif name == "fetch" or name == "search" then
    return nil, name .. " is the name of a built-in tool"
  elseif #bytes > SOURCE_LIMIT then
    return nil, ("a script is at most %s"):format(text.size(SOURCE_LIMIT))
  elseif not source:find("^#!") then
    return nil, "a script starts with a #! line"
  elseif throttle.clean(source) ~= source then
    return nil, "a script is plain UTF-8 text; control characters could hide part of it from its reader"
  end
  return {
    name = name,
    source = source,
    digest = text.digest(source, 12),
    description = description_in(source) or ("Runs the script %s."):format(name),
    origin = origin,
  }
end

---@return table<string, hh.Script> scripts those that ship with hh, and those in the user's config folder
---@return string[] problems
local function read_folders()
  local scripts, problems = {}, {}
  for _, folder in ipairs({ paths.shipped("config/scripts"), modules.users_file("scripts") }) do
    for _, file in ipairs(fs.list(folder, "^[^.].*[^~]$")) do
      local path = folder .. "/" .. file
      local bytes, problem = fs.read(path)
      local script
      if bytes then
        script, problem = parse(file:match("^[^.]*"), bytes, path)
      end
      if script then
        scripts[script.name] = script
      else
        table.insert(problems, ("%s is left out: %s."):format(path, problem))
      end
    end
  end
  return scripts, problems
end

---The folders' scripts are approved from the start.
---@param room hh.Room
---@return hh.Scripts
function Scripts.new(room)
  local filed, problems = read_folders()
  for _, problem in ipairs(problems) do
    room:notice("warn", problem)
  end
  local self = { room = room, filed = filed, approved = tables.merge(filed), proposed = {}, followed = {} }
  self.mutex = Mutex.new()
  return setmetatable(self, Scripts)
end

---Takes up what has changed in the folders. A script that the owner withdrew stays so until its file changes.
---@return string[] news
---@return string[] problems
function Scripts:reload()
  local before, news = self.filed, {}
  local filed, problems = read_folders()
  self.filed = filed
  for _, name in ipairs(tables.keys(tables.merge(before, self.filed))) do
    local old, new = before[name], self.filed[name]
    local is_gone = not new and tables.at(self.approved, name, "digest") == old.digest
    if is_gone or new and new.digest ~= tables.at(old, "digest") then
      local ok, problem = (new and self.approve or self.withdraw)(self, new or old, self.room.config.owner)
      table.insert(ok and news or problems, problem or (new and "Loaded " or "Unloaded ") .. (new or old).origin)
    end
  end
  return news, problems
end

---Why this member cannot propose under this name.
---@private
---@param name string
---@param by string
---@return string?
function Scripts:objection(name, by)
  local all, own = 0, 0
  for other, script in pairs(self.proposed) do
    if other ~= name then
      all, own = all + 1, own + (script.by == by and 1 or 0)
    elseif script.by ~= by then
      return ("%s has proposed a script of that name; add another name after the path"):format(script.by)
    end
  end
  return (all >= PROPOSAL_LIMIT or own >= PROPOSALS_EACH) and "too many proposals are waiting for the owner" or nil
end

---Offers a file in the sandbox, which is read with no more rights than the member's account has.
---@param path string
---@param name string
---@param by string a member's name
---@return hh.Script?
---@return string? problem
function Scripts:propose(path, name, by)
  local sandbox = tables.first(self.followed, function(one)
    return not one.fork
  end)
  if not sandbox then
    return nil, "no sandbox is running"
  end
  local bytes, unread = sandbox:read(path, { member = by, limit = SOURCE_LIMIT, timeout = READ_SECONDS })
  if not bytes then
    return nil, (tostring(unread):gsub("; pull it instead$", ""))
  end
  local script, problem = parse(name, bytes, path)
  problem = problem or self:objection(name, by)
  if problem or not script then
    return nil, problem
  end
  script.by, self.proposed[name] = by, script
  self.room.events:emit("script", { action = "proposed", name = name, digest = script.digest, by = by })
  return script
end

---@param script hh.Script
---@param by string
function Scripts:reject(script, by)
  self.proposed[script.name] = nil
  self.room.events:emit("script", { action = "rejected", name = script.name, digest = script.digest, by = by })
end

---Installs the approved scripts in a new sandbox, and keeps them up to date there while it lives.
---@param sandbox hh.Sandbox
---@return boolean? ok
---@return string? problem
function Scripts:follow(sandbox)
  self.followed = tables.join(self.followed, { sandbox })
  sandbox:at_end(function()
    self.followed = tables.without(self.followed, sandbox)
  end)
  return self:install(sandbox)
end

---Makes the sandbox's folder hold the approved scripts and nothing else.
---@private
---@param sandbox hh.Sandbox
---@param only? string the one script that has changed
---@return boolean? ok
---@return string? problem
function Scripts:install(sandbox, only)
  local _ <close> = self.mutex:lock()
  local folder, names = sandbox.prefix .. "/bin", tables.keys(self.approved)
  local pruned, problem = process.succeeded(sandbox:administer(tables.join({ "sh", "-c", PRUNE, "sh", folder }, names)))
  local function put(name)
    if self.approved[name] then
      local argv = { "sh", "-c", PUT, "sh", folder, name }
      local _, cause = process.succeeded(sandbox:administer(argv, self.approved[name].source))
      problem = cause or problem
    end
    return true
  end
  if pruned then
    fiber.map(only and { only } or names, put, COPIES_AT_ONCE)
  end
  if problem then
    return nil, ("cannot update %s: %s"):format(folder, problem)
  end
  return true
end

---@private
---@param action "approved"|"withdrawn"
---@param script hh.Script
---@param by string
---@return boolean? ok
---@return string? problem
function Scripts:changed(action, script, by)
  local event = { action = action, name = script.name, digest = script.digest, by = by }
  event.source = action == "approved" and script.source or nil
  self.room.events:emit("script", event)
  local problem
  for _, sandbox in ipairs(self.followed) do
    problem = select(2, self:install(sandbox, script.name)) or problem
  end
  return not problem or nil, problem
end

---@param script hh.Script
---@param by string
---@return boolean? ok
---@return string? problem
function Scripts:approve(script, by)
  if not self.approved[script.name] and tables.size(self.approved) >= SCRIPT_LIMIT then
    return nil, ("%d scripts are approved already; withdraw one first"):format(SCRIPT_LIMIT)
  end
  self.approved[script.name] = script
  if tables.at(self.proposed, script.name, "digest") == script.digest then -- a remote script passes a copy
    self.proposed[script.name] = nil
  end
  return self:changed("approved", script, by)
end

---@param script hh.Script
---@param by string
---@return boolean? ok
---@return string? problem
function Scripts:withdraw(script, by)
  self.approved[script.name] = nil
  return self:changed("withdrawn", script, by)
end

---The path of a script's copy in the sandbox, put right first if root has changed it.
---@param sandbox hh.Sandbox
---@param script hh.Script
---@return string? path
---@return string? problem
function Scripts:locate(sandbox, script)
  local path = sandbox.prefix .. "/bin/" .. script.name
  if process.succeeded(sandbox:administer({ "head", "-c", tostring(SOURCE_LIMIT + 1), path })) == script.source then
    return path
  end
  self.room:notice("warn", ("%s was not as approved, so hh is putting it back."):format(path))
  local ok, problem = self:install(sandbox, script.name)
  return ok and path or nil, problem
end

return Scripts
