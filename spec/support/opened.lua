-- A room that `hh host` opened on a real pty. It outlives that pty, so closing this stops it.
--
--   local opened <close> = Opened.new('sandbox = { backend = "local" }')
--   local alice = opened:host()
local Lock = require("hh.util.lock")
local Project = require("spec.support.project")
local Viewer = require("spec.support.viewer")
local fs = require("hh.util.fs")
local output = require("hh.cli.host.output")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local uv = require("luv")

-- Runs hh between two readings of the terminal's settings.
local WATCHED = [[
  before=$(stty -g)
  sh -c 'echo "pid $$."; exec "$@"' - "$@"
  echo "status $?, settings $([ "$before" = "$(stty -g)" ] && echo restored)."
]]

local Opened = {}
Opened.__index = Opened

-- `fields` is the Lua of the room file's table, and `files` are more for the project's folder.
function Opened.new(fields, files)
  local self = setmetatable({ name = sandboxes.unique(), project = Project.new(files), viewers = {} }, Opened)
  local source = 'return { name = %q, owner = "alice", listen = "127.0.0.1:0", %s }'
  self.file = self.project:write("config/hh/room.lua", source:format(self.name, fields or ""))
  return self
end

-- Any hh command, on a new terminal.
function Opened:terminal(args, env)
  local argv = tables.join({ "sh", "-c", WATCHED, "-", paths.program }, args)
  local viewer = Viewer.spawn(argv, { cols = 120, env = tables.merge(self.project.env, env) })
  table.insert(self.viewers, viewer)
  return viewer
end

function Opened:host(env)
  return self:terminal({ "host", self.file }, env):see("F1 help")
end

function Opened:attach()
  return self:terminal({ "attach", self.name }):see("F1 help")
end

function Opened:stop()
  return self.project:hh({ "stop", self.name })
end

function Opened:is_open()
  return Lock.held(paths.lock(self.name))
end

function Opened:log()
  return fs.read(output.log_path(self.name)) or ""
end

-- Signals the process that holds the room.
function Opened:signal(name)
  assert(uv.kill(math.tointeger(tonumber(self:log():match(".*as process (%d+)"))), name))
end

-- Signals the hh on a terminal.
function Opened.signal_at(viewer, name)
  assert(uv.kill(math.tointeger(tonumber(viewer.running.output:match("pid (%d+)%."))), name))
end

-- Waits for the hh on a terminal to exit with this status, and checks that it left the terminal as it was.
function Opened.exited(viewer, status)
  viewer:see(("status %d, settings restored."):format(status), 60)
  require("luassert").same(term.screen(1, 2):modes(), viewer.screen:modes())
end

function Opened:__close()
  local _ <close> = self.project
  self:stop()
  self.project:hh({ "rm", "--yes", self.name })
  for _, viewer in ipairs(self.viewers) do
    viewer:close()
  end
end

return Opened
