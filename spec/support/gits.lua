-- Runs specs with the oldest git that hh supports and with the newest, on the host and in a local sandbox.
-- Without `tools/test --conda` they run with the machine's.
local Git = require("hh.workspace.git.git")
local Repos = require("spec.support.repos")
local busted = require("busted")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local gits = {}

-- The path of the "oldest" or the "newest".
function gits.program(age)
  return text.trim(assert(process.output({ paths.root .. "/tools/fetch-git.sh", age })))
end

local Project = {}
Project.__index = Project

-- Opens a room on the repository, or on another folder.
function Project:open(folder)
  self.name = self.name or sandboxes.unique()
  self.remote = "hh-" .. self.name
  self.room =
    hh.room({ name = self.name, owner = "alice", sandbox = { backend = "local", repo = folder or self.repo.path } })
  self.sandbox = self.room.house.broker:current()
  return self.room
end

function Project:home(script, env)
  return self.repo:sh(script, env)
end

function Project:inside(script)
  return sandboxes.sh(self.room, "set -e; " .. script)
end

function Project:told()
  return sandboxes.told(self.room)
end

function Project:fetch()
  return assert(self.room.house.repo:fetch(self.sandbox))
end

function Project:parting_fetch()
  return self.room.house.repo:parting_fetch(self.sandbox)
end

-- What a sync says, if anything.
function Project:sync()
  return assert(self.room.house.repo:sync(self.sandbox)).text
end

-- Asserts that a script prints the same at home and in the room.
function Project:agree(script)
  local at_home, inside = self:home(script), self:inside(script)
  assert(at_home == inside, ("at home:\n%s\nin the room:\n%s"):format(at_home, inside))
end

-- Runs the commands that a message advises, with a function such as `home`.
function Project:obey(where, message, pattern)
  local commands = tables.filter(Git.split(message, "\n"), function(line)
    return line:find("^  git ") and line:find(pattern or "")
  end)
  assert(commands[1], "there is no command in: " .. message)
  return self[where](self, table.concat(commands, "\n"))
end

-- Describes something once for each git. `body` gets a project, which is new for each example, and the git's age.
function gits.describe(title, body)
  for _, age in ipairs(os.getenv("HH_CONDA") and { "oldest", "newest" } or { "machine's" }) do
    busted.describe(("%s, with the %s git"):format(title, age), function()
      local project, path = setmetatable({}, Project), os.getenv("PATH")
      busted.before_each(function()
        local program = age == "machine's" and fs.which("git") or gits.program(age)
        project.bin = fs.scratch()
        assert(uv.fs_symlink(program, project.bin.path .. "/git"))
        uv.os_setenv("PATH", project.bin.path .. ":" .. path)
        project.repo, project.room, project.name = Repos.new(), nil, nil
      end)
      busted.after_each(function()
        local _ <close> = project.bin
        local _ <close> = project.repo
        if project.room then
          assert(project.room.sandbox:stop({ discard = true }))
          project.room:close()
        end
        uv.os_setenv("PATH", path)
        fs.remove(os.getenv("XDG_CONFIG_HOME") .. "/git")
      end)
      body(project, age)
    end)
  end
end

return gits
