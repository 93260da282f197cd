-- A dev container's user, who runs its commands. Members keep their own accounts, and get that user's tools: the
-- groups that features gave their folders to, a way into the home, and the variables of that user's shell.
local Accounts = require("hh.sandbox.accounts")
local Sandbox = require("hh.sandbox")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local NAME = "+devcontainer" -- no member's
local PROBE_SECONDS, PROBE_BYTES, MOST_GROUPS = 20, 256 * 1024, 64
local RULES = "/etc/sudoers.d/zz-hh-devcontainer"
local FLAGS = { loginInteractiveShell = "-lic", loginShell = "-lc", interactiveShell = "-ic", none = false }

-- What belongs to one account or one shell.
local PERSONAL = "HOME USER LOGNAME MAIL SHELL SHLVL PWD OLDPWD _ PS1 PROMPT_COMMAND HISTFILE SSH_AUTH_SOCK "
  .. "SSH_AGENT_PID GPG_TTY GIT_CONFIG_SYSTEM"

-- Tools that look in the home of whoever runs them, and what tells them another place.
local TOOLS = [[
set -- ~/.local/lib/python*
[ ! -d "$1" ] || export PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}"
[ ! -d ~/.rustup ] || export RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}"
browsers=~/.cache/ms-playwright
[ ! -d "$browsers" ] || export PLAYWRIGHT_BROWSERS_PATH="${PLAYWRIGHT_BROWSERS_PATH:-$browsers}"
]]

-- Its arguments are the shell and its flags. A file takes the answer, since start-up files print, and start daemons.
local PROBE = "shell=$1 flags=$2\n"
  .. TOOLS
  .. [[
file=$(mktemp) && { "$shell" "$flags" "cat /proc/self/environ >$file" >/dev/null 2>&1; cat "$file"; rm -f "$file"; }]]

-- Given a name or a uid, prints that account's line, and then those of its gids that open no way to root: the
-- system's own are below 100.
local FIND = [[
while IFS=: read -r name _ uid gid _ home shell; do
  [ "$1" != "$name" ] && [ "$1" != "$uid" ] || break
done </etc/passwd
[ -d "$home" ] || exit 0
echo "$name:$uid:$home:$shell"
while IFS=: read -r group _ id members; do
  case $group in docker | lxd | sudo | wheel | admin) continue ;; esac
  case ,$members, in *",$name,"*) ;; *) [ "$id" = "$gid" ] || continue ;; esac
  [ "$id" -lt 100 ] || grep -rqsE "%($group|#$id)\b" /etc/sudoers /etc/sudoers.d || echo "$id"
done </etc/group]]

-- Its arguments are the home, the members' group, and folders in that home. If one of those is there, drivers may pass
-- through the home, and through three folders that programs make closed.
local OPEN_HOME = [[
home=$1 group=$2
shift 2
while [ ! -d "$1" ]; do [ $# -gt 1 ] && shift || exit 0; done
chgrp "$group" "$home" && chmod g+x "$home" && cd "$home" || exit
for folder in .local .local/share .cache; do [ ! -d $folder ] || [ -L $folder ] || chmod go+x $folder; done]]

-- Its arguments are a folder to make, the system's PATH and the container's. That folder gets a script for each tool
-- that hides a program of the system's. A link would not do, since Python finds its environment by its own path.
local KEEP_TOOLS = [[
[ ! -d "$1" ] || exit 0
umask 022 && mkdir "$1" && IFS=: || exit
for folder in $3; do
  case :$2: in *":$folder:"*) continue ;; esac
  for tool in "$folder"/*; do
    case $tool in [!/]* | *\'*) continue ;; esac
    for own in $2; do
      own=$own/${tool##*/}
      [ -x "$own" ] && [ "$(PATH=$3 && command -v "${tool##*/}")" = "$tool" ] || continue
      printf '#!/bin/sh\n[ ! -x %s ] || exec %s "$@"\nexec %s "$@"\n' "'$tool'" "'$tool'" "'$own'" >"$1/${tool##*/}"
      chmod 755 "$1/${tool##*/}" && break
    done
  done
done]]

-- What root has made in the workspace becomes the shared account's, as a clone is.
local GIVE_WORKSPACE = [[find "$1" -mindepth 1 -maxdepth 1 -exec chown -hRP --from=0 "$2" {} +]]

---@class hh.DevUser
---@field home string
---@field is_root? boolean
---@field options hh.ExecOptions how to run as it; for root, as a stand-in that has no rights
---@field private sandbox hh.Sandbox
---@field private shell string
---@field private uid? integer of the account in `options`
local User = {}
User.__index = User

---@private
---@param script string
---@param ... string
---@return string? output
function User:administer(script, ...)
  return (process.succeeded(self.sandbox:administer({ "sh", "-c", script, "sh", ... })))
end

---Finds the user, puts the drivers in its groups, and takes away whatever sudo the image gave it.
---@param sandbox hh.Sandbox
---@param name string a login or a uid, perhaps with a group
---@return hh.DevUser?
---@return string? problem
function User.find(sandbox, name)
  local accounts = sandbox.accounts
  local self = setmetatable({ sandbox = sandbox, options = {}, home = accounts.shared.home, shell = "/bin/sh" }, User)
  if not sandbox.backend.accounts then
    return self
  end
  local found = self:administer(FIND, name:match("^[^:]*")) or ""
  local login, number, home, shell, groups = found:match("^([^:]+):(%d+):(/[^:]*):([^\n]*)\n(.*)")
  local uid = math.tointeger(tonumber(number))
  sandbox.groups = {}
  for gid in (groups or ""):gmatch("%d+") do
    sandbox.groups[#sandbox.groups + 1] = #sandbox.groups < MOST_GROUPS and math.tointeger(tonumber(gid)) or nil
  end
  if uid and uid ~= 0 and not Accounts.is_member(uid) then
    accounts:adopt(NAME, { login = login, home = home, uid = uid, gid = Accounts.GID })
  end
  local account, problem = accounts:get(NAME, true)
  if not account then
    return nil, problem
  end
  self.options.member, self.uid, self.is_root = NAME, account.uid, uid == 0
  self.home, self.shell = self.is_root and home or account.home, shell and shell:find("sh$") and shell or self.shell
  local rule = ("#%d ALL=(ALL:ALL) !ALL"):format(self.uid)
  local denied = self:administer('rm -f "$1-lent" && umask 227 && mkdir -p "${1%/*}" && echo "$2" >"$1"', RULES, rule)
  return denied and self or nil, not denied and "cannot write the sudo rule for the dev container's user" or nil
end

---Gives it sudo until the result is closed.
---@return hh.Closable
function User:lend_sudo()
  local loan = fiber.defer(function()
    return self.uid and self:administer('rm -f "$1-lent"', RULES)
  end)
  if self.uid then
    local rules = ("Defaults:#%d !secure_path\n#%d ALL=(ALL:ALL) NOPASSWD: ALL"):format(self.uid, self.uid)
    self:administer('umask 227 && echo "$2" >"$1-lent"', RULES, rules)
  end
  return loan
end

---Notes which tools come before the system's programs. Those who can be root get just these in front of them.
---@param anew? boolean though the sandbox has such a list. No member may have been in it
function User:keep_tools(anew)
  local sandbox = self.sandbox
  if self.uid then
    local script = (anew and 'rm -rf "$1"\n' or "") .. KEEP_TOOLS
    self:administer(
      script,
      sandbox.prefix .. "/tools",
      Sandbox.AS_ADMIN.env.PATH,
      sandbox.variables.PATH --[[@as string]]
    )
  end
end

---Lets the drivers use what the commands for a new sandbox have made.
function User:share()
  local sandbox, shared = self.sandbox, self.sandbox.accounts.shared
  local folders = { not self.is_root and self.home or nil } -- root's stays closed, unless a variable leads into it
  for _, value in pairs(sandbox.variables) do
    for folder in (value or ""):gmatch("[^:]+") do
      folders[#folders + 1] = folder:sub(1, #self.home + 1) == self.home .. "/" and folder or nil
    end
  end
  if self.uid then
    self:administer(OPEN_HOME, self.home, tostring(shared.gid), table.unpack(folders))
  end
  self:keep_tools(true)
  if self.is_root then
    self:administer(GIVE_WORKSPACE, sandbox.workspace, ("%d:%d"):format(shared.uid, shared.gid))
  end
end

---Debian's /etc/profile replaces the PATH, so only the folders that are new count.
---@param given string
---@param probed string
---@param prefix string hh's folder
---@return string
local function merge_paths(given, probed, prefix)
  local front, back, is_past = {}, {}, false
  for folder in probed:gmatch("[^:]+") do
    local known = table.concat(tables.join({ "", given }, front, back, { "" }), ":"):find(":" .. folder .. ":", 1, true)
    if not known and folder:sub(1, #prefix + 1) ~= prefix .. "/" then
      table.insert(is_past and back or front, folder)
    end
    is_past = is_past or folder == "/usr/bin"
  end
  return table.concat(tables.join(front, { given }, back), ":")
end

---Asks its shell for the variables that the start-up files set, and keeps them in the sandbox. Do so only while no
---member can have edited those files.
---@param kind string? the description's `userEnvProbe`
---@param options hh.ExecOptions how to run as it
---@param env table<string, string> the container's variables
function User:probe(kind, options, env)
  local sandbox, flags = self.sandbox, FLAGS[kind or ""]
  local argv =
    { "sh", "-c", PROBE, "sh", flags == false and "sh" or self.shell, flags == false and "-c" or flags or "-lic" }
  options = tables.merge(options, { env = env, plain = true, timeout = PROBE_SECONDS, limit = PROBE_BYTES })
  local account = assert(sandbox.accounts:get(options.member or options.user, options.member ~= nil))
  local given, found = sandbox:environment(account, env, true), {}
  for name, value in (process.succeeded(sandbox:exec(argv, options)) or ""):gmatch("%f[^%z]([%a_][%w_]*)=(%Z*)%z") do
    if value ~= given[name] and not (" " .. PERSONAL .. " "):find(" " .. name .. " ", 1, true) then
      found[name] = value
    end
  end
  found.PATH = merge_paths(env.PATH, self.home .. "/.local/bin:" .. (found.PATH or ""), sandbox.prefix)
  sandbox:write(sandbox.prefix .. "/probed", frame.encode({ version = 1, variables = found }), Sandbox.AS_ADMIN)
end

---@return table<string, string> variables that the last probe found, in this launch or an earlier one
function User:probed()
  local options = tables.merge(Sandbox.AS_ADMIN, { limit = 8 * PROBE_BYTES })
  local kept, found = frame.decode(self.sandbox:read(self.sandbox.prefix .. "/probed", options) or "{}"), {}
  for name, value in pairs(tables.typed(kept, "table", "variables") or {}) do
    found[name] = tostring(name):find("^[%a_][%w_]*$") and type(value) == "string" and value:match("^%Z*$") or nil
  end
  return found
end

return User
