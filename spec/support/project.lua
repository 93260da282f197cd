-- A user's folder, with a config folder of its own, and the real program run in it.
--
--   local project <close> = Project.new({ ["room.lua"] = "return {}" })
--   project:hh({ "check", "room.lua" })        -- { code, stdout, stderr }
--   local host <close> = project:start({ "host", "--headless", "--json", "--listen", "127.0.0.1:0" })
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local gently = require("spec.support.gently")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local Project = {}
Project.__index = Project

-- `files` maps paths to contents; "config/hh/…" is the user's config folder.
function Project.new(files)
  local scratch = fs.scratch()
  local path = assert(fs.mkdir(scratch.path .. "/my rööm"))
  local env = { XDG_CONFIG_HOME = path .. "/config", PATH = paths.parent(paths.program) .. ":" .. os.getenv("PATH") }
  local self = setmetatable({ scratch = scratch, path = path, env = env }, Project)
  for name, bytes in pairs(files or {}) do
    self:write(name, bytes)
  end
  return self
end

-- Saves by rename, as many editors do, and gives the full path.
function Project:write(name, bytes)
  assert(fs.write(self.path .. "/" .. name, bytes, tonumber("700", 8)))
  return self.path .. "/" .. name
end

function Project:read(name)
  return (fs.read(self.path .. "/" .. name))
end

function Project:run(argv, env)
  return gently.run(argv, { cwd = self.path, env = tables.merge(self.env, env), timeout = 240 })
end

function Project:hh(args, env)
  return self:run(tables.join({ paths.program }, args), env)
end

function Project:start(args)
  return assert(process.spawn(tables.join({ paths.program }, args), { cwd = self.path, env = self.env }))
end

-- A room that was opened on a terminal outlives it. Closing the result stops the room of the default name.
function Project:stopping()
  return fiber.defer(function()
    assert(process.succeeded(self:hh({ "stop", "sandbox" })))
    self:hh({ "rm", "--yes", "sandbox" })
  end)
end

function Project:__close()
  local _ <close> = self.scratch
end

return Project
