-- Examines this machine for a room. It changes nothing, and starts no sandbox.
local backends = require("hh.sandbox.backends")
local config_folder = require("hh.modules.folder")
local fiber = require("hh.async.fiber")
local model = require("hh.model")
local modules = require("hh.modules")
local ollama_context = require("hh.doctor.ollama")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local profiles = require("hh.model.profiles")
local programs = require("hh.sandbox.programs")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local CHECK_SECONDS = 30

---@class hh.Checkup
---@field subject string
---@field needed boolean the room depends on it
---@field findings hh.Finding[]

local doctor = {}

---Lets a backend check itself, but agrees to none of its offers.
---@type hh.BackendContext
local READ_ONLY = {
  progress = function() end,
  notice = function() end,
  ask = function()
    return false, "it is not ready, and hh doctor changes nothing"
  end,
}

---@param name string
---@param sandbox hh.SandboxOptions the room file's
---@return hh.Finding[]
local function examine_backend(name, sandbox)
  local backend, problem = backends.for_room(name, sandbox)
  if not backend then
    return { { ok = false, text = problem } }
  elseif backend.doctor then
    return backend.doctor(backend)
  elseif not backend.check then
    local words = backend.isolation == "none" and "isolates nothing" or "has no check of its own"
    return { { ok = true, text = words } }
  end
  local usable, cause = backend.check(READ_ONLY)
  if not usable then
    return { { ok = false, text = tostring(cause) } }
  end
  return { { ok = true, text = "usable" } }
end

---@param program hh.Program one that a harness puts into every image
---@return hh.Finding[]
local function examine_program(program)
  local path = programs.cached(program.name)
  local version = program.version and text.trim(assert(process.output(program.version))) or program.name
  if path then
    return { { ok = true, text = ("%s, at %s"):format(version, path) } }
  end
  local absent = version .. " is not here yet; the first launch downloads it"
  return { { ok = false, minor = true, text = absent, cure = program.fetch } }
end

---@param options hh.AgentOptions
---@param models string? the path of models.toml
---@return hh.Finding[]
local function examine_model(options, models)
  local profile, problem = profiles.resolve(options, models)
  if not profile then
    return { { ok = false, text = problem } }
  end
  local provider, address = model.provider(profile), model.address(profile)
  if provider.respond then
    return { { ok = true, text = profile.provider .. " needs no server" } }
  end
  local names, cause = model.list(profile)
  if not names then
    local instead = options.fallback and (" Until then, the agent uses %s."):format(options.fallback) or ""
    local cure = profile.provider == "ollama" and paths.shipped("tools/bootstrap-ai.sh") or nil
    return { { ok = false, minor = options.fallback ~= nil, text = cause .. instead, cure = cure } }
  elseif tables.find(names, profile.model) or tables.find(names, profile.model .. ":latest") then
    local listed = { ok = true, text = ("%s, at %s"):format(profile.model, address) }
    return { listed, profile.provider == "ollama" and ollama_context(profile) or nil }
  end
  local cure = provider.cure and provider.cure(profile, 404)
  local absent = ("%s does not list %s.%s"):format(address, profile.model, text.suggest(profile.model, names))
  -- A hosted service also takes aliases that it does not list.
  return { { ok = false, minor = profile.key ~= nil, text = absent, cure = cure } }
end

---@param room_file string?
---@return hh.Finding[]
local function examine_overrides(room_file)
  local overrides = config_folder.survey(room_file)
  if #overrides == 0 then
    return { { ok = true, text = "none in use from " .. paths.config() } }
  end
  return tables.map(overrides, function(override)
    if override.unused then
      return { ok = false, minor = true, text = override.unused }
    elseif override.automatic and override.path:find("%.lua$") then
      local chunk, problem = loadfile(override.path, "t")
      if not chunk then
        return { ok = false, text = problem, cure = "mend it, or start hh with --builtin" }
      end
    end
    return { ok = true, text = override.path .. (override.replaces and " replaces hh's own" or " is added") }
  end)
end

---@param examine function
---@param ... any
---@return hh.Finding[]
local function findings_of(examine, ...)
  local ok, findings = fiber.try(fiber.timeout, CHECK_SECONDS, examine, ...)
  if not ok then
    return { { ok = false, text = tostring(findings) } }
  elseif type(findings) ~= "table" then
    return { { ok = false, text = ("its check gave no answer in %d seconds"):format(CHECK_SECONDS) } }
  end
  return findings
end

---Runs every check at once. One that raises or hangs becomes a finding.
---@param room hh.RoomConfig? nil if the room file is broken
---@return hh.Checkup[]
function doctor.examine(room)
  local checks = {}
  local function add(subject, needed, ...)
    checks[#checks + 1] = { subject = subject, needed = needed, call = table.pack(...) }
  end
  local sandbox, agents = room and room.sandbox or {}, room and room.agents or {}
  for _, name in ipairs(modules.names("backends")) do
    add(name, name == sandbox.backend, examine_backend, name, sandbox)
  end
  for _, program in ipairs(programs.always()) do
    add(program.name, true, examine_program, program)
  end
  for _, name in ipairs(tables.keys(agents)) do
    add("model of " .. name, true, examine_model, agents[name], room and room.models)
  end
  if not next(agents) then
    add("default model", false, examine_model, {}, room and room.models)
  end
  add("overrides", true, examine_overrides, room and room.file)

  return fiber.map(checks, function(check)
    check.findings = findings_of(table.unpack(check.call, 1, check.call.n))
    return check
  end)
end

return doctor
