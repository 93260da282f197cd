-- Gives a build the network that its sandbox will have. Unless that is open, the steps join the network of an empty
-- container, which has only a loopback, with hh's proxy and name server on it.
local Engine = require("backends.container.engine")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local images = require("backends.container.images")
local limits = require("backends.container.limits")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local NAMESERVER = "127.0.0.53"
local INSTRUCTION_BYTES = 4096
local ALONE_SECONDS = 120 -- after which the empty container removes itself, if hh was killed
local NO_BUILDKIT = 'BuildKit cannot keep to the room\'s network rules. Use Podman, or network = "open"'

local network = {}

---@alias hh.BuildNetwork { flags: string[], env: table<string, string> } for the engine's `build`

---@param variables table<string, string>
---@return string[] flags
local function proxy_flags(variables)
  return tables.map(Engine.PROXIES, function(name)
    return ("--build-arg=%s=%s"):format(name, variables[name] or "")
  end)
end

---@param instruction string one line, with those that continue it
---@return boolean whether it could use the engine's own network
local function goes_around(instruction)
  local verb, rest = instruction:upper():gsub("^[^%w#]*ONBUILD%s", ""):match("^[^%w#]*(%a+)%s+(.*)")
  local flags = ""
  while verb and rest:find("^[%s\128-\255]*%-%-") do
    local flag, after = rest:match("^[%s\128-\255]*(%S+)(.*)")
    flags, rest = flags .. " " .. flag, after
  end
  if verb == "ADD" then
    return rest:find("[:@$]") ~= nil or flags:find("[\"'\\\128-\255]") ~= nil
  end
  local unknown = (flags .. " "):gsub("%-%-MOUNT=[%w=,./_:${}*~+-]+", ""):gsub("%-%-NETWORK=NONE ", "")
  return verb == "RUN" and unknown:gsub("%-%-NETWORK=DEFAULT ", ""):find("%S") ~= nil
end

---The engine itself fetches the address in an ADD, and lets a RUN choose another network. Every line is read as the
---start of an instruction, so that nothing rests on how the engine reads a here-document.
---@param path string a Dockerfile's
---@return string? problem
function network.refusal(path)
  local following, found = "", nil
  local lines = text.matches(fs.read(path), "[^\n]+")
  for index = #lines, 1, -1 do
    if not lines[index]:find("^%s*#") and lines[index]:find("%S") then
      local start = lines[index]:match("^(.*)[\\`]%s*$")
      -- An instruction's last word is never an address, so an ADD's destination may have a variable.
      following = start and start .. following or lines[index]:gsub("%s[%w_./${}-]+%s*$", " .")
      -- What is cut off counts as an unknown flag, and as an address.
      following = #following > INSTRUCTION_BYTES and following:sub(1, INSTRUCTION_BYTES) .. " --:" or following
      found = goes_around(following) and lines[index] or found
    end
  end
  local refusal = "%s has `%s`, which could go around the room's network rules. Fetch files with RUN and curl, or "
    .. 'use network = "open"'
  return found and refusal:format(path, text.brief(found, 100))
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@param build fun(network: hh.BuildNetwork): boolean?, string?
---@return boolean? ok
---@return string? problem
local function behind_the_gate(engine, spec, context, build)
  local image, problem = images.empty(engine, context)
  if not image then
    return nil, problem
  end
  local name, is_podman = "hh-build-" .. text.token(8), engine.engine == "podman"
  local _ <close> = fiber.defer(function()
    engine:remove(name)
  end)
  local create = tables.join(
    { "create", "--rm", "--name", name, "--network=none", not is_podman and "--dns=" .. NAMESERVER or nil },
    limits.rlimits(spec.limits),
    { "--entrypoint", engine.HELPER, image.Id, "init", tostring(ALONE_SECONDS) }
  )
  local ok, cause = fiber.shield(engine.run, engine, create) ---@type any, string?
  if ok then
    ok, cause = engine:start_with_helper(name)
  end
  if ok then
    ok, cause = engine:inspect("container", name)
  end
  if not ok then
    return nil, ("cannot make the build's network: %s"):format(cause)
  end
  local building <close> = fiber.spawn(function()
    local variables, failure = context.connect({ name = name })
    if not variables then
      return nil, failure
    end
    local join = is_podman and { ("--network=ns:/proc/%d/ns/net"):format(ok.State.Pid), "--dns=" .. NAMESERVER }
      or { "--network=container:" .. name } -- which BuildKit cannot
    local built, said = build({ flags = tables.join(join, proxy_flags(variables)), env = { DOCKER_BUILDKIT = "0" } })
    return built, said and said:find("requires BuildKit") and said .. "\n" .. NO_BUILDKIT or said
  end)
  return building:join()
end

---Calls `build` while its network is there.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@param build fun(network: hh.BuildNetwork): boolean?, string?
---@return boolean? ok
---@return string? problem
function network.provide(engine, spec, context, build)
  if spec.network == "open" then
    return build({ flags = proxy_flags({}), env = {} })
  end
  return behind_the_gate(engine, spec, context, build)
end

return network
