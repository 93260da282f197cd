-- A real ssh client on a 120x40 pty, and what its terminal shows. Both sides get the same options.
local Condition = require("hh.async.condition")
local Pty = require("hh.async.pty")
local fiber = require("hh.async.fiber")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local term = require("hh.core.term")

local ROWS, COLS = 40, 120
local OPTIONS = { "-t", "-c", "chacha20-poly1305@openssh.com", "-o", "Compression=no" }
-- A newer OpenSSH holds keystrokes back by up to 20 ms.
local AT_ONCE = { "-o", "IgnoreUnknown=ObscureKeystrokeTiming", "-o", "ObscureKeystrokeTiming=no" }
local PATIENCE = 120

local Viewer = {}
Viewer.__index = Viewer

-- Any program in place of ssh. It lasts as long as `scope`.
function Viewer.spawn(scope, argv, env)
  local place = { rows = ROWS, cols = COLS, env = tables.merge(env, { TERM = "xterm-256color" }) }
  local self = setmetatable({ screen = term.screen(ROWS, COLS), bytes = 0, changed = Condition.new() }, Viewer)
  self.pty = assert(Pty.spawn(argv, place))
  scope:start(self.read, self)
  return self
end

-- `login` is { name, identity }, and `command` is for the server to run.
function Viewer.connect(scope, invite, login, command)
  login = tables.merge(login, { options = tables.join(OPTIONS, AT_ONCE) })
  local argv, _, host = ssh.command("ssh", { invite = invite }, login)
  return Viewer.spawn(scope, tables.join(argv, { host }, command or {}))
end

-- While a sign is awaited, a chunk costs one feed and one search, so that measuring takes little.
function Viewer:read()
  local pty <close> = self.pty
  for chunk in pty.stream.read, pty.stream do
    local arrived = fiber.now()
    self.screen:feed(chunk)
    self.bytes = self.bytes + #chunk
    if self.sign and chunk:find(self.sign, 1, true) then
      self.sign = nil
      self.on_sign(arrived)
    end
    if not self.sign then
      self.changed:notify()
    end
  end
end

function Viewer:type(keys)
  self.pty.stream:send(keys)
end

function Viewer:await(what, check)
  local found = check()
    or fiber.timeout(PATIENCE, function()
      repeat
        self.changed:wait()
      until check()
      return true
    end)
  return found or error(("a viewer never showed %s. Its screen:\n%s"):format(what, self.screen:text()), 0)
end

function Viewer:see(wanted)
  self:await("this:\n" .. wanted .. "\n", function()
    return self.screen:text():find(wanted, 1, true)
  end)
end

-- Types `keys` at the first viewer, and gives the seconds until each has been sent `sign`, a
-- character that is not yet on the screen.
-- It waits once for all of them, so that measuring takes no core from those that are still on their way.
function Viewer.race(viewers, keys, sign)
  local times, left, start = {}, #viewers, nil
  fiber.timeout(PATIENCE, fiber.wait, function(wake)
    for index, viewer in ipairs(viewers) do
      viewer.sign = sign
      function viewer.on_sign(arrived)
        times[index], left = arrived - start, left - 1
        return left == 0 and wake()
      end
    end
    start = fiber.now()
    viewers[1]:type(keys)
  end)
  for _, viewer in ipairs(viewers) do
    if viewer.sign then
      error(("a viewer never showed %s. Its screen:\n%s"):format(sign, viewer.screen:text()), 0)
    end
  end
  return times
end

return Viewer
