-- /handout, /collect and /handback: copying a folder to and from each learner's home. Each side is read and written
-- in its own account, so no link or file mode in a home gives anyone another's rights.
local hh = require("hh")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local FOLDER_BYTES = 64 * 1024 * 1024
local MOST_HANDOUTS = 32 -- that latecomers get
local SECONDS, AT_ONCE = 60, 4

-- These start beside the folder $1, whose name is $2.
local ENTER = [[
case $1 in "~/"*) set -- "$HOME/${1#"~/"}" "$2" ;; esac
cd -- "$(dirname -- "$1")" && [ -e "./$2" ] || { echo "there is no $2" >&2; exit 1; }
]]
local PACK = ENTER .. 'exec tar -X - -cf - "./$2"' -- stdin has patterns for what stays behind
-- Every path below it; then, after an empty one, those that are closed to others in a folder that is not.
local LIST = ENTER
  .. [[
find "./$2" -mindepth 1 -print0 && printf '\0' || exit
[ -z "$(find "./$2" -prune -perm -004)" ] || find "./$2" -mindepth 1 ! -perm -004 -prune -print0]]
-- What a learner has already stays as it is.
local UNPACK = [[
cd && new=$(mktemp -d) || exit
trap 'rm -rf "$new"' EXIT
tar -xf - -C "$new" && chmod -R u+rwX "$new" && find "$new" -mindepth 1 -depth -exec sh -c '
  for path; do
    there=.${path#"$0"}
    [ -e "$there" ] || [ -L "$there" ] || { mkdir -p -- "${there%/*}" && cp -RPp -- "$path" "$there"; } || exit
  done' "$new" {} +]]
local NEW_FOLDER = [[
mkdir -p "$HOME/collected" && folder=$HOME/collected/$1 && number=1 || exit
while [ -e "$folder" ]; do number=$((number + 1)) && folder=$HOME/collected/$1-$number; done
mkdir "$folder" && printf %s "$folder"]]
-- A guest's earlier homes are beside today's, which is the argument, and are named LOGIN.UID. One that has
-- only what every new home has, git's settings and the shell's history is left out.
local PACK_EARLIER = [[
cd "${1%/*}" && login=${1##*/} && set -- || exit
for home in "./$login".[0-9]*; do
  [ -d "$home" ] || { echo "they have had no other" >&2; exit 1; }
  [ -z "$(cd "$home" && find . ! -type d ! -path './.bash_history*' ! -path './.gitconfig*' -exec sh -c '
    for file; do [ ! -L "$file" ] && [ -f "$file" ] && cmp -s "$file" "/etc/skel/$file" || exec echo used; done
  ' sh {} +)" ] || set -- "$@" "$home"
done
[ $# -gt 0 ] || { echo "there is no file of theirs in any earlier one" >&2; exit 1; }
exec tar -cf - "$@"]]
-- The same folder of each of them, or nothing. tar follows no link that a learner left under that name.
local PACK_FROM_EARLIER = [[
cd "${1%/*}" && set -- "./${1##*/}".[0-9]*/"$2" || exit
[ ! -e "$1" ] && [ ! -L "$1" ] || exec tar -cf - "$@"]]
local FILE_AWAY = [[mkdir "$1" && tar -xf - -C "$1"]]

---@param room hh.RoomHandle
---@param script string
---@param args string[]
---@param options table
---@return string? output
---@return string? problem
local function run(room, script, args, options)
  options = tables.merge(options, { limit = FOLDER_BYTES, timeout = SECONDS })
  local result, problem = room.sandbox:exec(tables.join({ "sh", "-c", script, "sh" }, args), options)
  if result and result.truncated then
    return nil, ("it is larger than %s"):format(text.size(FOLDER_BYTES))
  elseif not result or result.code ~= 0 then
    return nil, text.brief(result and result.stderr:match("[^\n]+") or problem or "it failed", 100)
  end
  return result.stdout
end

---@class hh.Handout
---@field path string
---@field name string its last part
---@field by string the mentor
---@field with_private boolean

---@param room hh.RoomHandle
---@param handout hh.Handout
---@return string[]? paths of its private files and folders, each starting with its name
---@return string? problem
local function private_files(room, handout)
  local listing, problem = run(room, LIST, { handout.path, handout.name }, { member = handout.by })
  local found, by_mode = {}, false
  for path in (listing or ""):gmatch("([^\0]*)\0") do
    by_mode = by_mode or path == ""
    found[path:sub(3)] = path ~= "" and (by_mode or hh.has_private_name(path)) or nil
  end
  return listing and tables.keys(found), problem
end

---@param room hh.RoomHandle
---@param handout hh.Handout
---@return string? archive
---@return any left_out the private paths, or the problem
local function pack(room, handout)
  local left_out, problem = {}, nil ---@type string[]?, string?
  if not handout.with_private then
    left_out, problem = private_files(room, handout)
  end
  if not left_out then
    return nil, problem
  end
  local patterns = table.concat(tables.map(left_out, function(path)
    return "./" .. path:gsub("[\\*?[]", "\\%0"):gsub("%s", "[[:space:]]") .. "\n"
  end))
  local archive, cause = run(room, PACK, { handout.path, handout.name }, { member = handout.by, stdin = patterns })
  return archive, cause or left_out
end

---@param call hh.Call
---@param args string[]
---@return string? path
---@return string name its last part, or the problem
local function folder_of(call, args)
  local path = (args[1] or ""):gsub("/+$", "")
  local name = path:match("[^/]+$")
  if #args ~= 1 or not name or name == "." or name == ".." or name == "~" then
    return nil, call.usage .. ", such as exercises/one."
  elseif not (call.room.sandbox:facts() or {}).accounts then
    return nil, "That needs a running sandbox with accounts, such as podman's."
  end
  return path, name
end

---Does a job for each learner.
---@param learners string[]
---@param job fun(name: string): any, string?
---@return integer done
---@return string failures as lines
local function for_each(learners, job)
  local lines = hh.parallel(learners, function(name)
    local done, problem = job(name)
    return done and "" or ("\n%s: %s"):format(name, problem)
  end, AT_ONCE)
  local failures = tables.without(lines, "")
  return #learners - #failures, table.concat(failures)
end

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room
  local learners, handouts = {}, {} -- by name, the last holder to have a shell in this sandbox; what latecomers get
  local homes = {} -- the name and holder of each who has had one

  local function give(name, archive)
    return run(room, UNPACK, {}, { member = name, confined = true, stdin = archive })
  end

  local function copy(handout, name)
    local archive, problem = pack(room, handout)
    if not archive then
      return nil, problem
    end
    return give(name, archive)
  end
  ---Runs a script as root, with a learner's home as its first argument.
  local function beside_home(name, script, ...)
    local home, problem = run(room, 'printf %s "$HOME"', {}, { member = name, confined = true })
    if not home then
      return nil, problem
    end
    return run(room, script, { home, ... }, { user = "root", cwd = "/", plain = true })
  end

  plugin:on("sandbox", function(status)
    if status.state == "starting" then
      learners, handouts, homes = {}, {}, {}
    end
  end)

  plugin:on("terminal", function(event)
    local name = event.owner
    local member = room.members[name]
    local holder = member and member.holder
    if event.action ~= "open" or not member or member.owner or learners[name] == holder or not member:has("own") then
      return
    elseif learners[name] and not homes[name .. " " .. holder] then
      room:tell_owner(
        "warn",
        ("%s is back, in a new home. If it is the same person, /handback %s gives them their files."):format(name, name)
      )
    end
    learners[name], homes[name .. " " .. holder] = holder, true
    for _, handout in ipairs(handouts) do
      local done, problem = copy(handout, name)
      if not done then
        room:tell_owner("warn", ("%s did not get %s: %s."):format(name, handout.name, problem))
      end
    end
  end)

  plugin:command({
    name = "handout",
    usage = "FOLDER [--private]",
    summary = "Copy a folder in the sandbox to each learner's home, latecomers' too. --private adds its private files.",
    privileged = true,
    browser = true,
    run = function(call)
      local args = tables.without(call.args, "--private")
      local path, name = folder_of(call, args)
      if not path then
        return nil, name
      end
      local handout = { path = path, name = name, by = call.member.name, with_private = #args < #call.args }
      local archive, left_out = pack(room, handout)
      if not archive then
        return nil, ("Cannot hand out %s: %s."):format(path, left_out)
      end
      handouts = tables.filter(handouts, function(earlier)
        return earlier.path ~= path
      end)
      tables.keep(handouts, handout, MOST_HANDOUTS)
      local done, failures = for_each(tables.keys(learners), function(learner)
        return give(learner, archive)
      end)
      room:notice("info", ("%s handed out ~/%s."):format(call.member.name, name))
      local words = " Left out, as private: %s. --private hands those out too."
      local remark = left_out[1] and words:format(text.list(left_out)) or ""
      return ("%s got it, and latecomers will.%s%s"):format(text.count(done, "learner"), remark, failures)
    end,
  })

  plugin:command({
    name = "handback",
    usage = "NAME",
    summary = "Give a learner who came back to a new home a copy of each earlier one.",
    privileged = true,
    browser = true,
    run = function(call)
      local member = room.members[call.args[1]]
      if not (member and learners[member.name]) then
        return nil, call.usage .. ", where NAME is a learner who is here."
      end
      local done, problem = beside_home(member.name, PACK_EARLIER)
      if done and room.members[member.name] == member then
        done, problem = give(member.name, done)
      end
      if not done or room.members[member.name] ~= member then
        return nil, ("Cannot hand %s's home back: %s."):format(member.name, problem or "they have left")
      end
      member:notice(
        "info",
        "Your earlier files are in your home, in a folder for each earlier visit. `ls ~` shows them."
      )
      return ("%s has their earlier files."):format(member.name)
    end,
  })

  plugin:command({
    name = "collect",
    usage = "FOLDER",
    summary = "Copy that folder from each learner's home to a new folder in yours.",
    privileged = true,
    browser = true,
    run = function(call)
      local path, name = folder_of(call, call.args)
      if not path then
        return nil, name
      elseif not next(learners) then
        return nil, "Nobody has had a terminal of their own here. /grant * own gives them."
      end
      local mentor = { member = call.member.name }
      local folder, problem = run(room, NEW_FOLDER, { name }, mentor)
      if not folder then
        return nil, ("Cannot collect %s: %s."):format(name, problem)
      end
      local function file_away(place, archive, cause)
        if not archive or archive == "" then
          return archive, cause
        end
        return run(room, FILE_AWAY, { folder .. "/" .. place }, tables.merge(mentor, { stdin = archive }))
      end
      local done, failures = for_each(tables.keys(learners), function(learner)
        local as_learner = { member = learner, confined = true }
        local filed, cause = file_away(learner, run(room, PACK, { "~/" .. name, name }, as_learner))
        local earlier, fault = file_away(learner .. "+earlier", beside_home(learner, PACK_FROM_EARLIER, name))
        return filed and earlier, cause or fault and "an earlier home: " .. fault
      end)
      call.result.folder = folder
      room:notice("info", ("%s collected ~/%s."):format(call.member.name, name))
      local reply = "Collected from %s. /sbx pull %s collected/%s brings it to this machine.%s"
      return reply:format(
        text.count(done, "learner"),
        folder,
        call.client.browser and ", in a terminal," or "",
        failures
      )
    end,
  })
end
