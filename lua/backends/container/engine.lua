-- Talks to a container engine's command line.
local Remote = require("backends.container.remote")
local fs = require("hh.util.fs")
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local SECONDS = 300
-- Podman's listing fails if something in it is removed meanwhile, so it is tried again.
local LISTINGS, VANISHED = 5, { "not known", "no such", "does not exist" }

---All that differs between engines.
---@class hh.EngineOptions
---@field engine string the program
---@field image string the default one, fully qualified
---@field gateway string the host's name on an open network
---@field missing string what to say if the program is not there
---@field prefix string what it puts before the names of images that were made here
---@field top string[] makes `top` print a pid, a user, a state and a command
---@field run_flags string[] for each new container
---@field open_flags? string[] for a container with an open network
---@field exec_flags? string[]
---@field fds_flag? string makes `exec` pass in further descriptors
---@field remove_flags? string[]
---@field engine_flags? fun(): string[] before each subcommand, for the engine on this machine
---@field host_flag? string gives its client the address of another
---@field socket? string where that one listens, if an ssh address does not say
---@field connection? fun(name: string): { url: string, identity?: string }?, string? looks up an address by its name
---@field quote? fun(value: string): string for an ENV instruction
---@field argv? fun(argv: string[], arguments: string[]): string[] has the last word on every command
---@field check? fun(engine: hh.Engine, context: hh.BackendContext): boolean?, string? is it usable, once installed?

---A room file's `sandbox.options`.
---@class hh.ContainerOptions
---@field engine_flags? string[] before each subcommand
---@field run_flags? string[] for each new container
---@field host? string the address of an engine elsewhere
---@field connection? string or its name
---@field ssh_flags? string[] for the login there

---@class hh.Engine: hh.EngineOptions
---@field options hh.ContainerOptions
---@field remote? hh.Remote
local Engine = {}
Engine.__index = Engine

Engine.HELPER = "/opt/hh/helper"

---The variables that either engine fills in from this machine's settings, passwords and all, unless they are given.
Engine.PROXIES = { "http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy" }
Engine.PROXIES = tables.join(Engine.PROXIES, tables.map(Engine.PROXIES, string.upper))

---For jobs that move a whole image.
Engine.SLOW = { timeout = 3600 }

---@param differences hh.EngineOptions
---@param options? hh.ContainerOptions
---@return hh.Engine
function Engine.new(differences, options)
  local remote = options and Remote.of(differences.engine, options)
  return setmetatable(tables.merge(differences, { options = options or {}, remote = remote }), Engine)
end

---Every command for the engine is made here.
---@param arguments string[] from the subcommand on
---@return string[]
function Engine:command(arguments)
  local flags = self.remote and { self.host_flag, self.remote.url } or self.engine_flags and self.engine_flags() or {}
  local argv = tables.join({ self.engine }, flags, self.options.engine_flags or {}, arguments)
  if self.argv then
    argv = self.argv(argv, arguments)
    assert(type(argv) == "table" and argv[1], "a backend's `argv` must return the command, as a list of words")
  end
  return argv
end

---@return boolean
function Engine:installed()
  local program = self:command({ "version" })[1]
  if program:find("/") then
    return fs.exists(program)
  end
  return fs.which(program) ~= nil
end

---@param result hh.RunResult?
---@param problem? string
---@return string? stdout
---@return string? problem or, after a success, its warnings
local function outcome(result, problem)
  if result then
    -- The engines end some errors with a line that only points to --help.
    result.stderr = result.stderr:gsub("\n%a+ '%a+ [%a ]*%-%-help'[^\n]*", "")
  end
  local output, cause = process.succeeded(result, problem)
  if output then
    return output, result and result.stderr
  end
  return nil, text.brief(tostring(cause):gsub("^Error: ", ""):gsub("%.$", ""), 500)
end

---@private
---@param arguments string[]
---@param options? hh.RunOptions
---@return hh.RunResult?
---@return string? problem
function Engine:execute(arguments, options)
  if self.remote then
    local reached, problem = self.remote:reach(self)
    if not reached then
      return nil, problem
    end
  end
  return process.run(self:command(arguments), tables.merge({ timeout = SECONDS }, options))
end

---@param arguments string[]
---@param options? hh.RunOptions
---@return string? stdout
---@return string? problem or, after a success, its warnings
function Engine:run(arguments, options)
  return outcome(self:execute(arguments, options))
end

---Like `run`, when only success matters.
---@param arguments string[]
---@param options? hh.RunOptions
---@return boolean? ok
---@return string? problem
function Engine:try(arguments, options)
  local output, problem = self:run(arguments, options)
  return output and true, not output and problem or nil
end

---Describes those of the named things that exist. Each has `RepoTags`, and a `Config` with its three tables.
---@param kind "container"|"image"
---@param names string[]
---@return table[]
---@return string? problem
function Engine:inspect_all(kind, names)
  local result, problem = self:execute(tables.join({ kind, "inspect" }, names))
  local found = result and json.decode(result.stdout)
  found = type(found) == "table" and found or {}
  for _, one in ipairs(found) do
    one.Config, one.RepoTags = tables.typed(one, "table", "Config") or {}, tables.typed(one, "table", "RepoTags") or {}
    for _, key in ipairs({ "Labels", "Env", "Volumes" }) do
      one.Config[key] = tables.typed(one.Config, "table", key) or {}
    end
  end
  return found, not found[1] and select(2, outcome(result, problem)) or nil
end

---@param kind "container"|"image"
---@param name string
---@return table?
---@return string? problem
function Engine:inspect(kind, name)
  local found, problem = self:inspect_all(kind, { name })
  return found[1], problem
end

---Describes every container or image that has this label. An engine that is not installed has none.
---@param kind "container"|"image"
---@param label string
---@return table[]?
---@return string? problem
function Engine:labelled(kind, label)
  if not self:installed() then
    return {}
  end
  local command = kind == "image" and { "images" } or { "ps", "--all" }
  local output, problem
  for _ = 1, LISTINGS do
    output, problem = self:run(tables.join(command, { "--quiet", "--filter", "label=" .. label }))
    if output or not text.fits(tostring(problem), VANISHED) then
      break
    end
  end
  if not output then
    return nil, problem
  end
  local ids = {}
  for id in output:gmatch("%S+") do
    ids[id] = true
  end
  if not next(ids) then
    return {}
  end
  -- One may vanish between the two calls, at which Podman describes none of them.
  local found = self:inspect_all(kind, tables.keys(ids))
  return found[1] and found or tables.map(tables.keys(ids), function(id)
    return (self:inspect(kind, id))
  end)
end

---@param name string a container's
---@param unforged? boolean without Podman's commands, in which a newline lets any driver forge a row
---@return { pid: string, user: string, command: string }[]? processes those that are no zombies
---@return string? problem
function Engine:processes(name, unforged)
  local columns = unforged and tables.without(self.top, "args") or self.top
  local listing, problem = self:run(tables.join({ "top", name }, columns))
  if not listing then
    return nil, problem
  end
  local found = {}
  for pid, user, state, command in listing:gmatch("\n%s*(%d+)%s+(%S+)%s+(%S+) *([^\n]*)") do
    if not state:find("^Z") then
      table.insert(found, { pid = pid, user = user, command = command })
    end
  end
  return found
end

---Puts today's helper into a container that is not running, and starts it.
---@param id string
---@return string? output
---@return string? problem or its warnings
function Engine:start_with_helper(id)
  -- As a tar, since then both engines make missing folders and keep its owner.
  local archive = assert(process.output({
    "tar",
    "--create",
    "--owner=0",
    "--group=0",
    "--numeric-owner",
    "--mode=755",
    "--dereference",
    "--absolute-names",
    "--transform=s|.*|" .. Engine.HELPER:sub(2) .. "|",
    "--file=-",
    paths.helper(),
  }))
  local copied, problem = self:run({ "cp", "-", id .. ":/" }, { stdin = archive })
  if not copied then
    return nil, problem
  end
  return self:run({ "start", id })
end

---@param done boolean?
---@param problem string?
---@return boolean? ok also if there is no such container
---@return string? problem
local function or_gone(done, problem)
  if done or tostring(problem):lower():find("no such container") then
    return true
  end
  return nil, problem
end

---Ends a container's processes at once, and keeps its files.
---@param name string
---@return boolean? ok
---@return string? problem
function Engine:stop(name)
  local stop = { "stop", "-t", "0", name }
  local stopped, problem = self:try(stop)
  if not stopped and self:try({ "unpause", name }) then -- Podman stops none that is paused
    stopped, problem = self:try(stop)
  end
  return or_gone(stopped, problem)
end

---@param id string
---@return boolean? ok
---@return string? problem
function Engine:remove(id)
  return or_gone(self:try(tables.join({ "rm", "--force", "--volumes" }, self.remove_flags or {}, { id })))
end

return Engine
