-- The host itself, in a scratch folder. It isolates nothing, and says so at every turn.
local cached_programs = require("hh.backend").cached_programs
local fs = require("hh.util.fs")
local ownership = require("hh.backend").ownership
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local uv = require("luv")

---@class hh.LocalInstance: hh.Instance
---@field folder string

---@param name string a sandbox's
---@return string
local function folder_of(name)
  return paths.state("local", (name:gsub("^hh%-", "")))
end

---@type hh.Backend
return {
  isolation = "none",
  networks = { "open" },
  accounts = false,
  host_pty = true,
  warning = "WARNING: this is the host's own shell, with NO isolation. Whoever has drive, person or agent, "
    .. "can do all that the owner can on this machine, which includes running this room.",

  start = function(spec, context)
    if spec.image then
      return nil, "the local backend takes no image"
    end
    -- Programs are looked for, never fetched: a shell on the host should not cost a large download.
    local programs = cached_programs(context) -- the only wait, so a launch that is called off leaves no folder
    local folder = folder_of(spec.name)
    local resumed = fs.exists(folder)
    local ok, problem
    if resumed then
      ok, problem =
        ownership.adopt(spec, fs.read(folder .. "/lock") or spec.lock, context, (fs.read(folder .. "/machine")))
    else
      ok, problem = fs.write(folder .. "/lock", spec.lock)
    end
    if not ok then
      return nil, problem
    end
    fs.write(folder .. "/room", spec.room)
    fs.write(folder .. "/machine", ownership.machine()) -- a home folder may be shared
    fs.mkdir(folder .. "/workspace")
    uv.fs_unlink(folder .. "/helper")
    uv.fs_symlink(paths.helper(), folder .. "/helper")
    return tables.merge(programs, {
      name = "",
      folder = folder,
      prefix = folder,
      workspace = folder .. "/workspace",
      resumed = resumed,
      env = { PATH = os.getenv("PATH"), LANG = os.getenv("LANG") },
    })
  end,

  exec = function(_, argv)
    return argv
  end,

  ---@param instance hh.LocalInstance
  stop = function(instance)
    process.run({ "chmod", "-R", "u+rwX", "--", instance.folder })
    local removed, problem = process.output({ "rm", "-rf", "--one-file-system", "--", instance.folder })
    return removed and true, problem
  end,

  -- Its processes end with hh's link to it, and its folder stays.
  sleep = function()
    return true
  end,

  -- A fork is one more folder. It has other paths, and the host's ports.
  fork_base = function()
    return { whole = { "workspace", "home" } }
  end,

  -- hh may have died between making a folder and marking it, and `instances` lists only marked ones.
  release_fork = function(name)
    if not fs.exists(folder_of(name) .. "/lock") then
      fs.remove(folder_of(name))
    end
  end,

  size = function(folder)
    local counted = process.run({ "du", "--summarize", "--block-size=1", "--", folder })
    return math.tointeger(tonumber(counted and counted.stdout:match("^%d+") or ""))
  end,

  instances = function()
    return tables.map(fs.list(paths.state("local")), function(name)
      local folder = paths.state("local", name)
      local lock, room = fs.read(folder .. "/lock"), fs.read(folder .. "/room") or name
      return lock
        and { name = folder, folder = folder, room = room, lock = lock, machine = fs.read(folder .. "/machine") }
    end)
  end,
}
