-- Names what a fetch brought, under refs/remotes/hh-ROOM/. Rooms share names, so a commit that another
-- sandbox left there, and that nothing else leads to, gets a name under hh-ROOM-earlier/ first.
local fetch = require("hh.workspace.git.fetch")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local REMOTES = "refs/remotes/"

local refs = {}

---@class hh.FetchedBranch
---@field ref string as git takes it: "hh-ROOM/main"
---@field commit string
---@field ahead integer its commits that none of the owner's branches has
---@field current? boolean it is checked out in the room

---@class hh.Fetched
---@field folder string the repository on the host
---@field branches hh.FetchedBranch[] by name
---@field wip? { ref: string, commit: string, untouched: boolean } `untouched`: it is the work that went in
---@field kept string[] new names of what these replaced
---@field warnings string[]
---@field dirty boolean uncommitted work of the owner's went in
---@field unborn boolean the owner's branch has no commit yet
---@field nested hh.Fetched[] of submodules
---@field text? string what is new and how to merge it, if anything is

---@param room string its name
---@return string
function refs.remote(room)
  return "hh-" .. room:gsub("%.%.+", "-"):gsub("%.$", "-"):gsub("%.lock$", "-lock")
end

---@param wanted string
---@param taken table<string, string>
---@return string a name that no branch is in the way of
local function free_name(wanted, taken)
  for name in pairs(taken) do
    if name:match("^[^/]*") == wanted then
      return free_name(wanted .. "_", taken)
    end
  end
  return wanted
end

---@param git hh.Git
---@param commands string[] for `git update-ref --stdin`, which does all or none
---@return string? problem
local function update(git, commands)
  local args = { "update-ref", "--no-deref", "--create-reflog", "-m", "hh: fetch", "--stdin" }
  local problem = commands[1] and select(2, git:run(args, table.concat(commands, "\n") .. "\n"))
  local is_locked = problem and problem:find("%.lock': File exists$") -- as a killed git leaves it
  return is_locked and problem .. ". If no git is at work there, delete that file" or problem
end

---Clears the way for `wanted`, and keeps what would be lost by that.
---@param git hh.Git
---@param remote string
---@param wanted table<string, string> commits by name
---@param ours table<string, string> likewise, from this sandbox's last fetch
---@return string[]? kept
---@return string? problem
local function make_room(git, remote, wanted, ours)
  local format = "--format=%(objectname) %(refname:lstrip=3) %(authoremail) %(subject)"
  local listed, problem = git:run({ "for-each-ref", format, REMOTES .. remote })
  local staying, commands, kept = "", {}, {}
  for _, id in pairs(wanted) do
    staying = staying .. "^" .. id .. "\n"
  end
  for id, name, author, subject in (listed or ""):gmatch("(%x+) (%S+) (%S*) ([^\n]*)") do
    local is_wip = author == "<hh@hh.invalid>"
    local replaced = ours[name] == id and (wanted[name] or is_wip) or is_wip and subject == fetch.UNTOUCHED
    if wanted[name] ~= id and not replaced then
      local others = { "--not", "--exclude=" .. REMOTES .. remote .. "/*", "--all" }
      if git:run(tables.join({ "rev-list", "-1", "--stdin" }, others), id .. "\n" .. staying) ~= "" then
        table.insert(kept, ("%s-earlier/%s-%s"):format(remote, name, id:sub(1, 8)))
        table.insert(commands, ("update %s%s %s"):format(REMOTES, kept[#kept], id))
      end
    end
    commands[#commands + 1] = not wanted[name] and ("delete %s%s/%s"):format(REMOTES, remote, name) or nil
  end
  problem = problem or update(git, commands)
  return not problem and kept or nil, problem
end

---@param git hh.Git
---@param remote string
---@param wanted table<string, string> commits by name
---@param names string[] of the branches among them
---@param current? string
---@return hh.FetchedBranch[]
local function describe(git, remote, wanted, names, current)
  local own = git:run({ "rev-parse", "--branches" }) or ""
  return tables.map(names, function(name)
    local id = wanted[name]
    local count = { "rev-list", "--count", "--ignore-missing", id, "--not", "--branches", "HEAD", "--" }
    local ahead = not own:find(id, 1, true) and tonumber((git:run(count))) or 0
    return { ref = remote .. "/" .. name, commit = id, ahead = ahead, current = name == current or nil }
  end)
end

---@param git hh.Git
---@param remote string
---@param offer hh.Offer whose objects have come
---@param ours table<string, string> commits by name, from this sandbox's last fetch; it is brought up to date
---@return table? fields of hh.Fetched
---@return string? problem
function refs.record(git, remote, offer, ours)
  local wanted, current = tables.merge(offer.branches), offer.current
  if offer.detached then
    current = free_name("detached", wanted)
    wanted[current] = offer.detached
  end
  local names, wip = tables.keys(wanted), free_name("wip", wanted)
  wanted[wip] = offer.wip or offer.unread and ours[wip] or nil
  local counting <close> = fiber.spawn(describe, git, remote, wanted, names, current)
  local kept, problem = make_room(git, remote, wanted, ours)
  problem = problem
    or update(
      git,
      tables.map(tables.keys(wanted), function(name)
        return ("update %s%s/%s %s"):format(REMOTES, remote, name, wanted[name])
      end)
    )
  if problem then
    return nil, problem
  end
  for name, id in pairs(wanted) do
    ours[name] = id
  end
  local branches = counting:join()
  return { branches = branches, kept = kept, wip = offer.wip and { ref = remote .. "/" .. wip, commit = offer.wip } }
end

return refs
