-- Loads the policy, the plugins and the user's modules, and loads a user's file again when it is
-- saved. A file with an error leaves the old version in force.
local Plugin = require("hh.room.plugin")
local Policy = require("hh.room.policy")
local Store = require("hh.room.plugin.store")
local config_folder = require("hh.modules.folder")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local usercode = require("hh.util.usercode")
local uv = require("luv")

local SAVE_SECONDS = 0.1 -- an editor's save is several events
local MOST_WARNINGS = 10 -- of unused files, at a time

-- What is running goes on with the version that it began with.
local APPLIES = {
  backends = "the next launch",
  harness = "the next task",
  providers = "the next model call",
  themes = "screens opened from now",
  keys = "screens opened from now",
}

---@class hh.Loader
---@field private room hh.Room
---@field private handle hh.RoomHandle
---@field private stores table<string, hh.PluginStore> by plugin
---@field private plugins table<string, hh.Plugin> by name
---@field private seen table<string, string|false> each user's file, as it was when last tried
---@field private policy? string its file
---@field private watching? hh.Fiber
---@field private pending? hh.Fiber the load that a save has called for
---@field private opened? boolean the first load is over
---@field private unused table<string, true> the files that the owner has been warned of
local Loader = {}
Loader.__index = Loader

---@param room hh.Room
---@param handle hh.RoomHandle what plugins get
---@return hh.Loader
function Loader.new(room, handle)
  return setmetatable({ room = room, handle = handle, stores = {}, plugins = {}, seen = {}, unused = {} }, Loader)
end

---Installs a plugin under a name, in place of the one that had it.
---@param name string
---@param install fun(plugin: hh.Plugin)
---@param file? string the user's file that it came from
---@return string? problem
function Loader:install(name, install, file)
  self.stores[name] = self.stores[name] or Store.new(self.room.name, name)
  local plugin = Plugin.new(self.room, self.handle, { name = name, file = file, store = self.stores[name] })
  local ok, problem = usercode.call(install, plugin)
  if not ok then
    plugin:close()
    return problem
  end
  if self.plugins[name] then
    self.plugins[name]:close()
  end
  self.plugins[name] = plugin
  plugin:save()
end

---Loads one of the user's plugins. A copy of hh's own that cannot work leaves hh's own in its place.
---@private
---@param name string
---@param file string
---@return string? problem
function Loader:install_file(name, file)
  local install, problem = usercode.load(file, "function")
  if not problem then
    problem = self:install(name, install, file)
  end
  local original = modules.own_files("plugins")[name]
  if problem and original and not (self.plugins[name] or {}).file then
    return ("%s. The room uses hh's own instead; copy %s afresh, or delete yours."):format(problem, original)
  end
  return problem
end

---Watches folders, not files, since many editors save by renaming a new file over the old. It starts
---afresh each time, since a folder may have been replaced.
---@private
---@param files string[]
function Loader:watch(files)
  local folders, names, old = {}, {}, self.watching
  for _, file in ipairs(files) do
    for _, path in ipairs({ file, uv.fs_realpath(file) }) do
      folders[paths.parent(path)] = true
      names[path:match("[^/]*$")] = true
    end
  end
  if modules.users_allowed then
    folders[paths.config()] = true
    for _, kind in ipairs(modules.KINDS) do
      folders[paths.config(kind)] = true
      names[kind] = true
      for _, name in ipairs(modules.has_parts(kind) and fs.list(paths.config(kind), "^[^.]+$") or {}) do
        folders[paths.config(kind, name)] = true
      end
    end
  end
  self.watching = fiber.scope(self.room.scope)
  for folder in pairs(folders) do
    local watcher = assert(uv.new_fs_event())
    self.watching:at_end(function()
      watcher:close()
    end)
    local _, problem, code = watcher:start(folder, {}, function(_, name)
      if not name or names[name] or name:find("%.lua$") or modules.has_parts(folder:match("[^/]*$")) then
        self:load_soon()
      end
    end)
    if problem and code ~= "ENOENT" then
      self.room:tell_owner("warn", ("Cannot watch %s (%s). Use /reload after an edit."):format(folder, problem))
    end
  end
  if old then
    old:cancel()
  end
end

---Loads what has changed, once a save has had a moment to finish.
---@private
function Loader:load_soon()
  if self.pending then
    return
  end
  self.pending = self.room.scope:spawn(function()
    fiber.sleep(SAVE_SECONDS)
    self.pending = nil
    local news, problems = self:load()
    for _, problem in ipairs(problems) do
      self.room:tell_owner("error", problem .. "\nThe old version stays in force.")
    end
    for _, line in ipairs(news) do
      self.room:tell_owner("info", line)
    end
  end)
end

---@private
---@param path string
---@return string? problem
function Loader:use_policy(path)
  local hooks, problem = Policy.load(path)
  if hooks then
    self.room.policy:use(hooks)
    self.room.events:emit("policy", { path = path })
  end
  return problem
end

---The user's plugins, in the order that they load. One in the config folder goes by its bare name,
---so that it takes the place of hh's own.
---@private
---@return { name: string, file: string }[]
function Loader:users_plugins()
  local found = modules.users_files("plugins")
  local plugins = tables.map(tables.keys(found), function(name)
    return { name = name, file = found[name] }
  end)
  for _, file in ipairs(self.room.config.plugins) do
    table.insert(plugins, { name = file, file = file })
  end
  return plugins
end

---Unloads each plugin whose file is gone, and installs hh's own wherever a place is empty.
---@private
---@param wanted string[] files
---@return string[] news
---@return string[] problems
function Loader:sync_plugins(wanted)
  local news, problems = {}, {}
  for name, plugin in pairs(self.plugins) do
    if plugin.file and not tables.find(wanted, plugin.file) then
      plugin:close()
      self.plugins[name], self.seen[plugin.file] = nil, nil
      table.insert(news, "Unloaded " .. plugin.file)
    end
  end
  for _, name in ipairs(tables.keys(modules.own_files("plugins"))) do
    if not self.plugins[name] then
      problems[#problems + 1] = self:install(name, modules.built_in("plugins", name))
    end
  end
  return news, problems
end

---A policy that vanishes is an error, not a return to the default one, so the file is remembered.
---@private
---@return string? path none if the room file holds the policy itself
function Loader:policy_file()
  local named = self.room.config.policy
  if type(named) == "string" then
    return named
  elseif not named then
    return self.policy or modules.users_file("policy.lua")
  end
end

---@private
---@return boolean changed since the last look
function Loader:room_file_changed()
  local file = self.room.config.file
  local bytes = file and fs.read(file)
  if not (file and bytes) then
    return false
  end
  local before = self.seen[file] or bytes
  self.seen[file] = bytes
  return before ~= bytes
end

---@private
---@param files hh.UsersFile[]
function Loader:warn_of_unused(files)
  local warnings = tables.map(files, function(file)
    local is_new = file.unused and not self.unused[file.path]
    self.unused[file.path] = file.unused and true
    return is_new and file.unused or nil
  end)
  local room, more = self.room, #warnings > MOST_WARNINGS and "\n`hh check` lists the rest." or ""
  local warning = table.concat(tables.head(warnings, MOST_WARNINGS), "\n") .. more
  if warnings[1] and self.opened then
    room:tell_owner("warn", warning)
  elseif warnings[1] then -- nobody listens yet, and a notice in the chat would show the names to guests
    io.stderr:write("hh: ", warning, "\n")
    local listening
    listening = room.events:on("connect", function(client)
      if client.member.owner then
        listening.close()
        client:notice("warn", warning)
      end
    end)
  end
  self.opened = true
end

---Loads each of the user's files that changed since it was last tried.
---@param again? boolean even those that did not change
---@return string[] news
---@return string[] problems
---@return boolean policy_failed
function Loader:load(again)
  local config, plugins = self.room.config, self:users_plugins()
  local wanted, files = tables.pluck(plugins, "file"), config_folder.survey(config.file)
  self.policy = self:policy_file()
  local parts = tables.map(files, function(file)
    return APPLIES[file.kind] and file.path
  end)
  self:watch(tables.join(wanted, parts, { self.policy }, { config.file }))
  self:warn_of_unused(files)
  modules.unload_deleted()
  local news, problems = self:sync_plugins(wanted)

  ---@param file string
  ---@return boolean whether to load it, which counts as a try
  local function is_due(file)
    local before = self.seen[file]
    self.seen[file] = fs.read(file) or false
    return again or self.seen[file] ~= before
  end
  ---@param what string
  ---@param problem string?
  local function note(what, problem)
    table.insert(problem and problems or news, problem or ("Reloaded " .. what))
  end

  local policy_problem
  if self.policy and is_due(self.policy) then
    policy_problem = self:use_policy(self.policy)
    note(self.policy, policy_problem)
  end
  for _, plugin in ipairs(plugins) do
    if is_due(plugin.file) then
      note(plugin.file, self:install_file(plugin.name, plugin.file))
    end
  end
  for _, file in ipairs(files) do
    if APPLIES[file.kind] and is_due(file.path) then
      note(("%s, for %s"):format(file.path, APPLIES[file.kind]), modules.load(file.kind, file.path, again))
    end
  end
  if self:room_file_changed() then
    table.insert(news, config.file .. " has changed. That takes effect when the room next opens.")
  end
  return news, problems, policy_problem ~= nil
end

function Loader:close()
  for _, plugin in pairs(self.plugins) do
    plugin:close()
  end
end

return Loader
