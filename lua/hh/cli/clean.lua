-- `hh clean`: removes what crashes and upgrades left. Snapshots stay, and so does all that an open room uses.
local Lock = require("hh.util.lock")
local control = require("hh.doors.control")
local drafts = require("hh.util.drafts")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local ownership = require("hh.sandbox.ownership")
local paths = require("hh.util.paths")
local provision = require("hh.sandbox.image.provision")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

---@return hh.Litter[]
local function sockets()
  return tables.map(fs.list(paths.runtime(), "^(.+)%.sock$"), function(room)
    return {
      name = "the socket " .. control.socket(room),
      lock = paths.lock(room),
      remove = function()
        return uv.fs_unlink(control.socket(room))
      end,
    }
  end)
end

---@param found hh.Found
---@return hh.Litter? litter unless it is in use
local function sandbox(found)
  local name = ("the %s sandbox %s"):format(found.kind, text.brief(found.instance.name, 4096))
  if found.state == "elsewhere" then
    print(("Kept %s, which belongs to another machine"):format(name))
  elseif found.state == "left behind" then
    return {
      name = name,
      lock = found.instance.lock,
      remove = function()
        return found.backend.stop(found.instance)
      end,
    }
  end
end

---@param item hh.Litter
---@param dry_run boolean?
---@return "in use"|"removed"|"failed"
local function remove(item, dry_run)
  local lock, _, code
  if item.lock then -- held meanwhile, so that no room reopens onto a sandbox that is going
    lock, _, code = Lock.take(item.lock)
  end
  local _ <close> = lock
  if code == "EAGAIN" then
    return "in use"
  elseif dry_run then
    print("Would remove " .. item.name)
    return "removed"
  end
  local removed, problem = item.remove()
  if not removed then
    print(("Could not remove %s: %s"):format(item.name, problem))
    return "failed"
  end
  print("Removed " .. item.name)
  return "removed"
end

---@type hh.Subcommand
return {
  summary = "Remove the sandboxes that a crash left, with their files, and outdated prepared images.",

  define = function(command)
    command:argument("backends", "Look only at these."):args("*")
    command:flag("--dry-run", "Only say what would go.")
  end,

  run = function(options)
    local recipe, problem = provision.recipe()
    if not recipe then
      return nil, problem
    end
    local outcomes, seen = {}, {}
    ---@param litter hh.Litter[]
    local function sweep(litter)
      for _, item in ipairs(litter) do
        if not (options.dry_run and seen[item.name]) then -- two sets of options may lead to one place
          seen[item.name] = true
          local outcome = remove(item, options.dry_run)
          outcomes[outcome] = true
        end
      end
    end

    local named = #options.backends > 0
    local found, silences, visits = ownership.survey(named and options.backends or modules.names("backends"))
    sweep(tables.map(found, sandbox))
    for _, visit in ipairs(visits) do
      if visit.instances and visit.backend.litter then
        local left, silence = visit.backend.litter(recipe.digest)
        sweep(left or {})
        silences[#silences + 1] = silence
      end
      if visit.file and visit.instances and not visit.instances[1] and not options.dry_run then
        fs.remove(visit.file)
      end
    end
    for _, silence in ipairs(silences) do
      io.stderr:write("hh: passed over ", silence, "\n")
    end
    sweep(drafts.list())
    sweep(sockets())
    if not (outcomes.removed or outcomes.failed) then
      print("There is nothing to remove.")
    end
    if outcomes.failed or (named and silences[1]) then
      return 1
    end
    return 0
  end,
}
