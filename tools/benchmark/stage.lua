-- One shared shell and its viewers: an hh room in a process of its own, or tmux behind sshd. A stage
-- lasts until it is closed. Every stage runs the same bash, in a folder that holds the log.
local Sshd = require("spec.support.sshd")
local Viewer = require("tools.benchmark.viewer")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local log = require("tools.benchmark.log")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local SHELL = "exec env -i TERM=xterm-256color HISTFILE= PS1='ready\\100 ' bash --norc --noprofile\r"
local CLEAR = "\5\21printf '\\33[H\\33[2J'\r" -- after emptying the line
local F2, F3, SHIFT_PAGE_UP = "\27OQ", "\27OR", "\27[5;2~"
local SCROLLBACK = 2000 -- lines that are checked: all that tmux keeps by default
local LOGINS_AT_ONCE = 4
local ROOM = [[
local members = {}
for index = 1, 200 do
  members["viewer" .. index] = { keys = { %q }, drive = index <= 2 }
end
return { name = %q, owner = "alice", capacity = 512, members = members,
  agents = require("hh").json.decode(%q),
  sandbox = { backend = %q, image = %q, files = require("hh").json.decode(%q) } }]]

local Stage = { SHELL = SHELL, PROMPT = "ready@", SIGN = "@" } -- the sign is in no line of the log
Stage.__index = Stage

-- Runs `hold(self, folder)` in the stage's own task, until it calls `self:serve()`.
local function open(hold)
  local self = setmetatable({ viewers = {} }, Stage)
  fiber.wait(function(wake)
    function self.serve()
      local _ <close> = fiber.defer(function()
        self.audience:close()
      end)
      self.audience = fiber.scope()
      wake()
      fiber.forever()
    end
    self.scope = fiber.spawn(function()
      local _ <close> = fiber.defer(wake)
      local folder <close> = fs.scratch()
      assert(fs.write(folder.path .. "/log", log.text))
      hold(self, folder.path)
    end)
  end)
  assert(self.audience, "the stage did not open")
  return self
end

-- Pages back through the scrollback as a viewer would.
local function check_hh_scrollback(self)
  local viewer, page = self.viewers[1], self.rows - 1
  for back = page, SCROLLBACK, page do
    viewer:type(SHIFT_PAGE_UP)
    viewer:see(log.tail(self.rows, back - 1))
  end
end

-- Every viewer zooms the shell, so that it fills the window as tmux's does. `more` may have the room's
-- `agents`, and `files` for its workspace; with `chat`, nobody zooms.
function Stage.hh(backend, more)
  more = more or {}
  return open(function(self, folder)
    local identity, public = ssh.keygen(folder)
    local image = backend == "podman" and "hh-base" or nil
    local agents, files = frame.encode(more.agents), frame.encode(tables.merge({ log = "log" }, more.files))
    local name = "bench-" .. text.token(4)
    assert(fs.write(folder .. "/room.lua", ROOM:format(public, name, agents, backend, image, files)))
    local argv = { paths.program, "host", folder .. "/room.lua", "--headless", "--json", "--listen", "0" }
    local host <close> = assert(process.spawn(argv))
    local _ <close> = fiber.defer(function()
      host:kill()
      host:wait()
      process.run({ paths.program, "rm", "--yes", name })
    end)
    local door = frame.decode(host.stdout:line(4096) or error(host.stderr:all(65536), 0))
    local owner = hh.connect(door.socket)
    owner:await(function()
      assert(owner.status.state ~= "error", owner.status.text)
      return owner.status.state == "ready"
    end)
    owner:close()
    self.socket, self.identity = door.socket, identity
    self.pid, self.invite, self.check_scrollback = host.pid, door.invite, check_hh_scrollback
    self.rows = more.chat and 23 or 38
    function self.connect(index, invite)
      local viewer = Viewer.connect(self.audience, invite, { name = "viewer" .. index, identity = identity })
      viewer:see("F3 zoom")
      if not more.chat then
        viewer:type(F3)
        viewer:see("F3 unzoom")
      end
      if index == 1 then
        viewer:type(F2)
        viewer:see("DRIVING")
      end
      return viewer
    end
    self.serve()
  end)
end

-- Viewers log in to `sshd`, run `command`, and are seated once they see `sign`.
local function through(self, sshd, command, sign)
  self.invite, self.rows = sshd.invite, 39
  function self.connect(_, invite)
    local login = { name = uv.os_get_passwd().username, identity = sshd.identity }
    local viewer = Viewer.connect(self.audience, invite, login, command)
    viewer:see(sign)
    return viewer
  end
end

function Stage.tmux()
  return open(function(self, folder)
    local sshd <close> = Sshd.start(folder)
    local tmux = { assert(fs.which("tmux")), "-u", "-f", "/dev/null", "-S", folder .. "/tmux" }
    local function run(...)
      return assert(process.output(tables.join(tmux, { ... }), { env = { TMUX = false } }))
    end
    run("new-session", "-d", "-s", "bench", "-c", folder, "sh")
    local _ <close> = fiber.defer(function()
      run("kill-server")
    end)
    through(self, sshd, tables.join(tmux, { "attach" }), "[bench]")
    function self.check_scrollback()
      local kept = SCROLLBACK * 9 // 10 -- tmux drops a tenth at a time
      assert(run("capture-pane", "-p", "-S", "-"):find(log.tail(kept), 1, true), "tmux lost scrollback")
    end
    self.serve()
  end)
end

-- No sharing at all: the least that an echo through sshd can take.
function Stage.sshd()
  return open(function(self, folder)
    local sshd <close> = Sshd.start(folder)
    through(self, sshd, { "env", "PS1=sh:", "sh" }, "sh:")
    self.serve()
  end)
end

-- Leaves every viewer with the prompt alone.
function Stage:clear()
  self.viewers[1]:type(CLEAR)
  self:show(Stage.PROMPT .. ("\n"):rep(self.rows))
end

function Stage:show(wanted)
  for _, viewer in ipairs(self.viewers) do
    viewer:see(wanted)
  end
end

-- Brings the viewers up to `count`. The first one types, and comes by way of `invite` if that is given.
function Stage:seat(count, invite)
  if not self.viewers[1] then
    self.viewers[1] = self.connect(1, invite or self.invite)
    self.viewers[1]:type(SHELL)
    self:show(Stage.PROMPT)
  end
  local places = {}
  for index = #self.viewers + 1, count do
    places[#places + 1] = index
  end
  fiber.map(places, function(index)
    self.viewers[index] = self.connect(index, self.invite)
  end, LOGINS_AT_ONCE)
  self:clear()
end

function Stage:close()
  self.scope:close()
end
Stage.__close = Stage.close

return Stage
