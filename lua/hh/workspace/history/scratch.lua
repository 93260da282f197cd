-- A temporary folder in which the host's git or diff works on copies from the workspace.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local uv = require("luv")

local FEW = 50

---@class hh.Scratch
---@field path string
---@field private count integer of the names made in it
local Scratch = {}
Scratch.__index = Scratch

---@return hh.Scratch?
---@return string? problem
function Scratch.new()
  local made, folder = pcall(fs.scratch)
  if not made then
    return nil, ("cannot write in %s on the room's host"):format(uv.os_tmpdir())
  end
  return (setmetatable({ path = folder.path, count = 0 }, Scratch))
end

---@param name string
---@param bytes? string none for a folder
---@return string? problem
function Scratch:put(name, bytes)
  self.count = self.count + 1
  local path = self.path .. "/" .. name
  if bytes then
    return (select(2, fs.write(path, bytes)))
  end
  return (select(2, fs.mkdir(path)))
end

---@return hh.RunOptions for a program that works there, and that no setting of the owner's reaches
function Scratch:options()
  local env = {}
  for name in pairs(uv.os_environ()) do
    if name:find("^GIT_") then
      env[name] = false
    end
  end
  env.GIT_CONFIG_NOSYSTEM, env.GIT_FLUSH, env.HOME, env.XDG_CONFIG_HOME, env.LC_ALL = "1", "1", false, false, "C"
  env.GIT_CEILING_DIRECTORIES = uv.os_tmpdir()
  return { cwd = self.path, env = env }
end

function Scratch:__close()
  if self.count <= FEW or not fiber.shield(process.output, { "rm", "-rf", "--", self.path }) then
    fs.remove(self.path) -- which would hold up the loop, if there were many files
  end
end

return Scratch
