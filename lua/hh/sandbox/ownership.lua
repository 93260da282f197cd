-- Whose a sandbox is. A backend says so itself, and most do it with the rule here: a sandbox records the
-- machine and the lock file of the room that made it, and is in use for as long as that lock is held.
local Lock = require("hh.util.lock")
local backends = require("hh.sandbox.backends")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local places = require("hh.sandbox.places")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local SURVEY_SECONDS = 30
local LINGER_SECONDS = 2 -- for the link of an hh that has just been killed to end

local ownership = {}

---A name as an engine accepts it: unchanged if it can be, else its plain letters and a hash.
---@param name string
---@param allowed? string a pattern for the names that the engine accepts
---@return string
function ownership.handle(name, allowed)
  if name:find(allowed or "^%w[%w._-]*$") then
    return name
  end
  local stem = (sys.fold(name) or ""):gsub("%W+", "-"):match("%w.*%w") or "x"
  return ("%s-%s"):format(stem:sub(1, 32), text.digest(name, 3))
end

---This machine's name among those that share an engine or a home folder. Neither of its parts would do
---alone: host names repeat, and so do the ids of cloned machines.
---@return string
function ownership.machine()
  local chosen = os.getenv("HH_MACHINE") or ""
  if chosen ~= "" then
    return chosen
  end
  local id = "hh " .. text.trim(fs.read("/etc/machine-id") or "") -- which is not to be shown as it is
  return ("%s-%s"):format(uv.os_gethostname(), text.digest(id, 4))
end

---@param machine string?
---@return boolean
local function is_another(machine)
  return machine ~= nil and machine ~= ownership.machine()
end

---For a backend's `instances`.
---@param lock string the one that the sandbox records
---@param machine? string likewise; without it, this one
---@return hh.Claim
function ownership.state(lock, machine)
  if is_another(machine) then
    return "elsewhere"
  end
  return Lock.held(lock) and "open" or "left behind"
end

---Whether a sandbox has a link that does not end in a moment.
---@param is_linked fun(): boolean
---@return boolean
function ownership.stays_linked(is_linked)
  local deadline = fiber.now() + LINGER_SECONDS
  while is_linked() do
    if fiber.now() > deadline then
      return true
    end
    fiber.sleep(LINGER_SECONDS / 8)
  end
  return false
end

---@param name string a sandbox's
---@param machine string the one that made it
---@return string why it is not started here
function ownership.other_machine(name, machine)
  local refusal = "%s belongs to the machine %s. Open the room there, or give this one another name. If that is "
    .. "this machine under an earlier name, or is gone for good, start hh with HH_MACHINE=%s to take the sandbox over."
  return refusal:format(name, text.brief(machine, 100), text.brief(machine, 100))
end

---For a backend's `start`: claims a sandbox that is there already, for as long as the new one lives.
---@param spec hh.SandboxSpec
---@param lock string the one that the sandbox records
---@param context hh.BackendContext
---@param machine? string likewise; without it, this one
---@return boolean? ok
---@return string? problem
function ownership.adopt(spec, lock, context, machine)
  if is_another(machine) then
    return nil, ownership.other_machine(spec.name, machine --[[@as string]])
  elseif lock ~= spec.lock then -- a script or another release made it
    local held, _, code = Lock.take(lock)
    if code == "EAGAIN" then
      return nil, ("another open room is using %s. Give this one another name."):format(spec.name)
    end
    fiber.current():start(function()
      local _ <close> = held
      fiber.forever()
    end)
  end
  if not spec.wake then
    context.notice("info", ("Taking over %s, which was left behind, with its files."):format(spec.name))
  end
  return true
end

---@class hh.Found
---@field kind string the backend's name
---@field backend hh.Backend bound to the place where it was found
---@field instance hh.Listed
---@field state hh.Claim

---@class hh.Surveyed: hh.BackendPlace
---@field kind string
---@field backend? hh.Backend
---@field instances? hh.Listed[] unless it did not answer
---@field problem? string

---@param visit hh.Surveyed gets the answer
local function ask(visit)
  local backend, problem = backends.find(visit.kind, visit.options)
  visit.backend, visit.instances = backend, backend and {}
  if backend and backend.instances then
    visit.instances, problem = fiber.timeout(SURVEY_SECONDS, backend.instances)
  end
  if not visit.instances then
    local where = visit.file and (", with the options in %s"):format(visit.file) or ""
    visit.problem = ("%s%s: %s"):format(visit.kind, where, problem)
  end
end

---Every sandbox that hh made for this user.
---@param kinds string[] the backends to ask
---@return hh.Found[]
---@return string[] problems with those that could not be asked
---@return hh.Surveyed[] visits what each place answered
function ownership.survey(kinds)
  local visits = {}
  for _, kind in ipairs(kinds) do
    for _, place in ipairs(places.of(kind)) do
      table.insert(visits, tables.merge(place, { kind = kind }))
    end
  end
  fiber.map(visits, ask)
  local found, problems, seen = {}, {}, {} -- two sets of options may lead to one place
  for _, visit in ipairs(visits) do
    problems[#problems + 1] = visit.problem
    for _, instance in ipairs(visit.instances or {}) do
      local key = ("%s %s"):format(visit.kind, instance.id or instance.name)
      if not seen[key] then
        seen[key] = true
        local state = instance.state or ownership.state(instance.lock --[[@as string]], instance.machine)
        table.insert(found, { kind = visit.kind, backend = visit.backend, instance = instance, state = state })
      end
    end
  end
  return found, problems, visits
end

return ownership
