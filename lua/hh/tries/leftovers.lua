-- What a try has changed outside its workspace's covered files, which no merge brings.
local process = require("hh.async.process")
local sorted = require("hh.workspace.history.sorted")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PACKAGES = { "dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n" }

-- Arguments: the time of the fork, the workspace and hh's folder. It leaves out what hh, agents and apt write by
-- themselves, and prints the first three names of each other path.
local CHANGED = [[
set -f
since=$1 skip="-path $2 -o -path $3"
for path in /proc /sys /dev /run /tmp /var/tmp /var/log /var/cache /var/lib/apt /var/lib/dpkg /var/lib/sudo /etc/apt \
  /etc/passwd /etc/shadow /etc/group /etc/sudoers.d /etc/hh-git /etc/gitconfig /etc/profile.d/hh.sh /etc/hosts \
  /etc/hostname /etc/resolv.conf /etc/timezone '*/__pycache__' '/home/*/.local/state' '/home/*/.local/share'; do
  skip="$skip -o -path $path"
done
find / /home -xdev \( $skip -o -regex '/home/[^/]*/[.][^/]*' ! -name .local \) -prune \
  -o -type f -newermt "@$since" -print 2>/dev/null | cut -d / -f 1-4 | sort -u |
  head -n 100]]

-- Arguments: the time of the fork, and the workspace. Of the paths on its input, it prints those in which something is
-- newer. Folders count, since a deletion shows only there and an installer may give its files old times.
local WRITTEN = [[
cd "$2" && since=$1 xargs -0r sh -c 'for path; do
  [ -z "$(find "./$path" -name __pycache__ -prune -o -newermt "@$since" -print -quit)" ] || printf "%s\0" "$path"
done' sh]]

local leftovers = {}

---@param sandbox hh.Sandbox
---@return number? seconds since 1970, by its own clock
function leftovers.now(sandbox)
  return tonumber(process.succeeded(sandbox:administer({ "date", "+%s.%N" })) or "")
end

---@param sandbox hh.Sandbox
---@return string[] names of those that are installed, sorted
local function packages(sandbox)
  return tables.keys(tables.set(text.matches(process.succeeded(sandbox:administer(PACKAGES)), "(%S+) installed\n")))
end

---A checkpoint does not look into an ignored folder, such as .venv or node_modules.
---@param fork hh.Workspace
---@param since number? as `now` gave it in the new fork
---@param known hh.Left[] what the merge itself says it left
---@return hh.Left[] left those, and the ignored folders in which the try wrote
function leftovers.ignored(fork, since, known)
  local sandbox = fork.sandbox
  local argv = { "sh", "-c", WRITTEN, "sh", ("%.6f"):format(since or 0), sandbox.workspace }
  local names = table.concat(sorted(fork.history.tree.ignored), "\0")
  local written = process.succeeded(sandbox:administer(argv, names)) or names -- in doubt, the try is kept
  local more = tables.map(tables.except(text.matches(written, "%Z+"), tables.pluck(known, "path")), function(path)
    return { path = path, reason = "ignored" }
  end)
  return tables.join(known, more)
end

---@param fork hh.Sandbox
---@param parent hh.Sandbox
---@param since number? as `now` gave it in the new fork
---@return string[] phrases such as "the package jq"
function leftovers.of(fork, parent, since)
  if not (fork.backend.accounts and since) then
    return {}
  end
  local theirs = packages(parent)
  local added = tables.map(tables.except(packages(fork), theirs), function(name)
    return text.brief(name, 60)
  end)
  local argv = { "sh", "-c", CHANGED, "sh", tostring(since), fork.workspace, fork.prefix }
  local places = tables.map(text.matches(process.succeeded(fork:administer(argv)), "[^\n]+"), function(line)
    return text.brief(line, 80)
  end)
  return tables.join(
    { added[1] and ("the package%s %s"):format(added[2] and "s" or "", text.list(added)) },
    { places[1] and "what it wrote in " .. text.list(places) }
  )
end

return leftovers
