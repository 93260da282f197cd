-- `hh image`: prepares a room's image on this machine, and pushes it where a cluster's nodes can pull it.
local House = require("hh.house")
local backends = require("hh.sandbox.backends")
local build = require("hh.sandbox.image.build")
local config = require("hh.config.room")
local modules = require("hh.modules")
local pushed = require("hh.sandbox.image.pushed")
local signals = require("hh.async.signals")
local text = require("hh.util.text")

---@param name string
---@return string? problem
local function bad_name(name)
  local registry = name:match("^(%w[%w.:-]*)/[%l%d][%w._/:-]*$") or ""
  if not registry:find("[.:]") then
    local refusal = "--push takes a name that starts with its registry, such as registry.example.org/team/hh:1, not %q"
    return refusal:format(text.brief(name, 100))
  end
end

---Opens a room that has nothing of the room file's but its packages.
---@param wanted hh.SandboxOptions the room file's
---@param kind string the backend that prepares the image
---@return hh.House?
---@return string? problem
local function open_house(wanted, kind)
  local sandbox =
    { backend = kind, options = kind == wanted.backend and wanted.options or nil, packages = wanted.packages }
  local settings, problem = config.from_table({ name = "image-" .. text.token(4), sandbox = sandbox }, "/", "hh image")
  if not settings then
    return nil, problem
  end
  return House.open(settings)
end

---@param wanted hh.SandboxOptions
---@param kind string
---@param name string? to push it under
---@return integer? status
---@return string? problem
local function prepare(wanted, kind, name)
  local house <close>, problem = open_house(wanted, kind)
  if not house then
    return nil, problem
  end
  -- Beside `build`, an `image` names what an earlier push made of it.
  local wish = { image = not wanted.build and wanted.image or nil, packages = wanted.packages }
  wish.build = wanted.build and assert(build.read(wanted.build))
  local sandbox, failure = house:prepare_image(wish.image, wanted.build, function(line)
    io.stderr:write(line, "\n")
  end)
  if not sandbox then
    return nil, failure
  elseif not name then
    print(("The image is prepared in %s. --push REF sends it to a registry, for a cluster."):format(kind))
    return 0
  end
  io.stderr:write("Pushing ", name, "\n")
  local exact, cause = sandbox.backend.push(sandbox.instance, name)
  if not exact then
    return nil, ("cannot push %s: %s. If the registry wants a login, run `%s login`."):format(name, cause, kind)
  end
  print(exact)
  local noted, fault =
    pushed.note(wish, { name = exact, labels = sandbox.instance.labels, user = sandbox.instance.user })
  return noted and 0 or nil, fault
end

---@type hh.Subcommand
return {
  summary = "Prepare a room's image, and push it to a registry for a cluster.",

  define = function(command)
    command:argument("room", "The room file; the default room otherwise."):args("?")
    command:option("--push", "Push it under this name, and print that with its digest."):argname("REF")
    command:option("--with", "The backend that prepares it; the room's if it can, else podman."):argname("BACKEND")
  end,

  run = function(options)
    local room, problem = config.load(options.room or modules.config_file("room.lua"))
    problem = problem or options.push and bad_name(options.push)
    if not room or problem then
      return nil, problem
    end
    local wanted = room.sandbox
    local own = wanted.backend and backends.for_room(wanted.backend, wanted)
    local kind = options.with or own and own.push and wanted.backend or "podman"
    local backend, unknown = backends.for_room(kind, wanted)
    if not (backend and backend.push) then
      return nil, unknown or ("the %s backend keeps no images. Use --with podman, or --with docker."):format(kind)
    elseif options.push and wanted.image == options.push and not wanted.build then
      return nil, ("sandbox.image is %s itself. Name the image to prepare there, such as hh-base."):format(options.push)
    end
    return signals.until_stopped(signals.STOP, prepare, wanted, kind, options.push)
  end,
}
