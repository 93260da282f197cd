-- What a dev container's description asks for once it runs: variables, and commands for its creation and its start.
local frame = require("hh.core.frame")
local keys = require("hh.sandbox.image.devcontainer.keys")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local COMMAND_SECONDS = 1800
local CREATION = { "onCreateCommand", "updateContentCommand", "postCreateCommand" }
local START = { "postStartCommand", "postAttachCommand" }

---@class hh.DevCommand
---@field key string
---@field argv string[]
---@field shown string

---@class hh.DevContainer
---@field variables table<string, string>
---@field creation hh.DevCommand[]
---@field start hh.DevCommand[]
---@field as_root boolean its commands were written for root
---@field ignored string[]

local inside = {}

---The descriptions that apply, in order: those of the image and its features, then the project's.
---@param build hh.Build
---@param instance hh.Instance
---@param ignored string[] gets what they ask for in vain
---@return table[]
local function descriptions(build, instance, ignored)
  local label = frame.decode((instance.labels or {})["devcontainer.metadata"] or "[]")
  label = type(label) ~= "table" and {} or label[1] == nil and { label } or label
  local found = {}
  for _, entry in ipairs(label) do
    if type(entry) == "table" then
      local whose = type(entry.id) == "string" and text.brief(entry.id, 100) or "the image"
      for _, key in ipairs(keys.ignored(entry)) do
        table.insert(ignored, ("%s of %s"):format(key, whose))
      end
      table.insert(found, keys.without_host(entry, build.project:match("[^/]*$"), ignored))
    end
  end
  return tables.join(found, { build.devcontainer })
end

---@param value any
---@param env table<string, string>
---@return string
local function expand(value, env)
  return (
    tostring(value):gsub("%${containerEnv:([^:}]*):?([^}]*)}", function(name, default)
      return env[name] or default
    end)
  )
end

---@param all table[]
---@param image table<string, string> the variables to start from
---@return table<string, string>
local function variables(all, image)
  local set = {}
  for _, key in ipairs({ "containerEnv", "remoteEnv" }) do
    local before = tables.merge(image, set)
    for _, entry in ipairs(all) do
      for name, value in pairs(type(entry[key]) == "table" and entry[key] or {}) do
        value = expand(value, before)
        if tostring(name):find("^[^=%z]+$") and value:find("^[^%z]+$") then
          set[name] = value
        end
      end
    end
  end
  return set
end

---A command is a shell line, a list of words, or an object of those, which hh runs one after another.
---@param key string
---@param command any
---@param env table<string, string>
---@return hh.DevCommand[]
local function commands_in(key, command, env)
  if type(command) == "string" and command:find("%S") then
    return { { key = key, argv = { "sh", "-c", expand(command, env) }, shown = text.brief(command, 100) } }
  elseif type(command) ~= "table" then
    return {}
  elseif command[1] ~= nil then
    local argv = tables.map(command, function(word)
      return expand(word, env)
    end)
    return { { key = key, argv = argv, shown = text.brief(table.concat(argv, " "), 100) } }
  end
  local found = {}
  for _, name in ipairs(tables.keys(command)) do
    found = tables.join(found, commands_in(key, command[name], env))
  end
  return found
end

---@param build hh.Build of a devcontainer.json
---@param instance hh.Instance
---@param env table<string, string> the image's variables
---@return hh.DevContainer
local function plan_for(build, instance, env)
  local plan = { ignored = tables.join(build.ignored) }
  local all, user = descriptions(build, instance, plan.ignored), instance.user or ""
  plan.variables = variables(all, env)
  for moment, names in pairs({ creation = CREATION, start = START }) do
    plan[moment] = {}
    for _, key in ipairs(names) do
      for _, entry in ipairs(all) do
        plan[moment] = tables.join(plan[moment], commands_in(key, entry[key], tables.merge(env, plan.variables)))
      end
    end
  end
  for _, key in ipairs({ "containerUser", "remoteUser" }) do
    for _, entry in ipairs(all) do
      user = type(entry[key]) == "string" and entry[key] or user
    end
  end
  plan.as_root = tables.find({ "", "root", "0" }, user:match("^[^:]*")) ~= nil
  return plan
end

---Gives the sandbox the variables, and names what it does not get.
---@param sandbox hh.Sandbox
---@param build hh.Build of a devcontainer.json
---@param context hh.BackendContext
---@return hh.DevContainer
function inside.enter(sandbox, build, context)
  local plan = plan_for(build, sandbox.instance, sandbox:environment(sandbox.accounts.shared, nil, true))
  sandbox.variables = plan.variables
  if plan.ignored[1] then
    local warning = "A dev container gets nothing from the host or the engine, so hh ignores these: %s."
    context.notice("warn", warning:format(text.brief(table.concat(plan.ignored, ", "), 2000)))
  end
  return plan
end

---One that fails is reported and ends the list. The sandbox stays, since that is where it can be mended.
---@param sandbox hh.Sandbox
---@param commands hh.DevCommand[]
---@param options hh.ExecOptions
---@param context hh.BackendContext
local function run(sandbox, commands, options, context)
  for _, command in ipairs(commands) do
    context.progress(("%s: %s"):format(command.key, command.shown))
    -- What root makes in the workspace must stay open to the members.
    local argv = tables.join({ "sh", "-c", 'umask 002 && exec "$@"', "sh" }, command.argv)
    local said = ""
    local function keep(chunk)
      said = (said .. chunk):sub(-2000)
    end
    local result, problem = sandbox:exec(argv, tables.merge(options, { on_stdout = keep, on_stderr = keep }))
    local done, cause = process.succeeded(result and tables.merge(result, { stderr = said }), problem)
    if not done then
      local warning = "The dev container's %s (%s) failed, and those after it did not run: %s"
      return context.notice("warn", warning:format(command.key, command.shown, text.brief(tostring(cause), 300)))
    end
  end
end

---Runs the commands for a new sandbox. They get root only where no member has been, and so none has left a trap.
---@param sandbox hh.Sandbox
---@param plan hh.DevContainer
---@param context hh.BackendContext
function inside.create(sandbox, plan, context)
  local options = { timeout = COMMAND_SECONDS }
  if plan.as_root and sandbox.instance.pristine then
    options.user, options.env = "root", { GIT_CONFIG_SYSTEM = sandbox.prefix .. "/gitconfig" }
  end
  run(sandbox, plan.creation, options, context)
end

---Runs the commands for every launch, for as long as they take. Never as root: members can edit what they run.
---@param sandbox hh.Sandbox
---@param plan hh.DevContainer
---@param context hh.BackendContext
function inside.start(sandbox, plan, context)
  run(sandbox, plan.start, {}, context)
end

return inside
