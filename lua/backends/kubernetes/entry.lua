-- Getting into a pod: waits for its sandbox, gives it today's helper, and learns what it is from inside.
local Condition = require("hh.backend").Condition
local fiber = require("hh.async.fiber")
local manifest = require("backends.kubernetes.manifest")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local trouble = require("backends.kubernetes.trouble")
local uv = require("luv")

-- The cluster reports a container's start up to a second late, so hh tries the door after each of these pauses. The
-- first is about the least that a kubelet needs.
local EARLY_PAUSES = { 0.5, 0, 0.1, 0.2 }
local EARLY_PODS = 4 -- with more on their way, starts are slow, and tries that fail would make them slower
local LATE_TRIES, LATE_PAUSE = 4, 0.25 -- once it is reported
local NET_ADMIN, SYS_ADMIN = 1 << 12, 1 << 21
local NOT_THE_IMAGES = { "HOME", "HOSTNAME", "PWD", "SHLVL", "TERM", "_", "HH_FILES", "HH_PROCESSES" }

-- Takes the helper on stdin. A cut stream ends like a whole one, so its argument is the size.
local TAKE_HELPER = [[
set -e
trap 'cat >/dev/null' EXIT # or kubectl would hang after a failure
mkdir -p /opt/hh && cd /opt/hh
cat >helper.new
[ "$(wc -c <helper.new)" -eq "$1" ]
chmod 755 . helper.new && mv -f helper.new helper
]]

-- Lets the container's first process go on. `entered` also dates the container's start, for snapshots.
local GO_ON = ([[
[ -e entered ] || : >entered
kill -USR1 1
until [ -d %s ]; do sleep 0.02; done
]]):format(manifest.SET_UP)

local DESCRIBE = [[
[ ! -e /opt/hh/bashrc ] || echo used yes
echo prepared "$(cat /opt/hh/prepared 2>/dev/null)"
sed -n 's/^CapBnd:./capabilities /p' /proc/self/status
for name in $(sed -n 's/:.*//p' /proc/net/dev); do
  [ "$name" = lo ] || [ $(($(cat "/sys/class/net/$name/flags" || echo 1) & 1)) = 0 ] || echo connected yes
done
echo
cat /proc/$$/environ]]

local entry = {}

local entering = 0 -- pods, in this process

---What a sandbox's container says of itself.
---@class hh.PodFacts
---@field prepared string its image's stamp
---@field used boolean its image has been a sandbox
---@field unplugged boolean it has no interface up but the loopback, and cannot bring one up
---@field env table<string, string>

---@param output string what DESCRIBE printed
---@return hh.PodFacts
local function read_facts(output)
  local head, environ = output:match("^(.-\n)\n(.*)")
  local said, env = {}, {}
  for key, value in (head or ""):gmatch("(%l+) ([^\n]*)\n") do
    said[key] = value
  end
  for name, value in (environ or ""):gmatch("%f[^%z]([%w_]+)=(%Z+)") do
    env[name] = not (tables.find(NOT_THE_IMAGES, name) or name:find("^KUBERNETES_")) and value or nil
  end
  local capabilities = tonumber(said.capabilities or "", 16) or -1
  local unplugged = not said.connected and capabilities & (NET_ADMIN | SYS_ADMIN) == 0
  return { prepared = said.prepared, used = said.used ~= nil, unplugged = unplugged, env = env }
end

---@param pod hh.Pod
---@param container string
---@param script string what follows the helper's arrival
---@return string? stdout
---@return string? problem
local function send_helper(pod, container, script)
  local argv = { "sh", "-c", TAKE_HELPER .. script, "sh", tostring(assert(uv.fs_stat(paths.helper())).size) }
  return pod:run(argv, { input = paths.helper(), container = container })
end

---Sends a container the helper as soon as it runs.
---@param pod hh.Pod
---@param changed hh.Condition tells of each change to `pod.found`
---@param container string
---@param script string
---@return string? stdout
---@return string? problem
local function get_in(pod, changed, container, script)
  local function await_report()
    while not trouble.status(pod.found, container).state.running do
      changed:wait()
    end
  end
  local output, problem
  for _, pause in ipairs(EARLY_PAUSES) do
    fiber.timeout(pause, await_report)
    output = entering <= EARLY_PODS and send_helper(pod, container, script) or nil
    if output then
      return output
    end
  end
  for try = 1, LATE_TRIES do
    fiber.sleep((try - 1) * LATE_PAUSE)
    await_report()
    output, problem = send_helper(pod, container, script)
    if output then
      return output
    end
  end
  return nil, problem
end

---@param pod hh.Pod
---@return boolean
local function may_unplug(pod)
  local setup = tables.lookup(pod.found.spec.containers, "name", manifest.SETUP)
  return tables.find(tables.at(setup, "securityContext", "capabilities", "add") or {}, "NET_ADMIN") ~= nil
end

---@param pod hh.Pod
---@param changed hh.Condition
---@return hh.PodFacts?
---@return string? problem
local function examine(pod, changed)
  local output, problem = get_in(pod, changed, manifest.SANDBOX, GO_ON .. DESCRIBE)
  if output and not read_facts(output).unplugged and may_unplug(pod) then -- its image lacks today's helper
    output, problem = get_in(pod, changed, manifest.SETUP, "./helper unplug || true")
    if output then
      output, problem = pod:run({ "sh", "-c", DESCRIBE })
    end
  end
  if not output then
    return nil, ("hh cannot get into the pod: %s"):format(problem)
  end
  while not trouble.digest(pod.found) do
    changed:wait()
  end
  pod.restarts = trouble.status(pod.found, manifest.SANDBOX).restartCount
  return read_facts(output)
end

---Gets in, unless the pod turns out not to start.
---@param pod hh.Pod
---@param seconds number
---@param context hh.BackendContext
---@return hh.PodFacts?
---@return string? problem
function entry.enter(pod, seconds, context)
  local changed = Condition.new()
  entering = entering + 1
  local _ <close> = fiber.defer(function()
    entering = entering - 1
  end)
  return fiber.race(function()
    return examine(pod, changed)
  end, function()
    return pod:await(function()
      changed:notify()
    end, seconds, context)
  end)
end

return entry
