-- A unix account in the sandbox for each member, and sudo rights that follow the ACL.
local Mutex = require("hh.async.mutex")
local process = require("hh.async.process")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- All of these fit the 65536 ids of a rootless container.
local GID, SHARED_UID, FIRST_UID, UIDS = 20000, 20000, 20001, 40000
local SHARED = "room"
local MOST_ACCOUNTS = 10000
local SUDO_DEFAULTS = [[
Defaults env_keep += "http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY HH_API_*"
Defaults env_keep += "GIT_CONFIG_COUNT GIT_CONFIG_KEY_* GIT_CONFIG_VALUE_*"
Defaults !fqdn
Defaults secure_path = "%s/guard:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"
]]
local GIT_GUARDS = "/etc/hh-git" -- a git config for each uid that has sudo

-- It needs only sh and a few core utilities, so that it works in any image. Its arguments are the
-- folder for homes, then a name, a uid and a holder for each account; stdin has the sudo rules. Those
-- come first, and if they cannot be written (anyone can fill the disk) nobody keeps sudo. An earlier
-- account of that name with another uid keeps its home, and both are renamed NAME.UID until
-- its holder is back.
local WITH_ACCOUNTS = [[
set -e
homes=$1 shell=/bin/sh guards=]] .. GIT_GUARDS .. [[

shift
[ ! -x /bin/bash ] || shell=/bin/bash
[ -d "$homes" ] && [ -d /etc/sudoers.d ] || mkdir -p "$homes" /etc/sudoers.d
rules=/etc/sudoers.d/zz-hh
guard() {
  umask 022 && mkdir -p $guards || return
  for uid in $(sed -n 's/^#\([0-9]*\) .*/\1/p' $rules.new); do
    [ -s $guards/$uid ] || printf '[core]\nfsmonitor = false\nhooksPath = /dev/null\n' >$guards/$uid || return
  done
}
(umask 227 && cat >$rules.new && guard && mv -f $rules.new $rules) || { rm -f $rules; exit 1; }
for file in $guards/*; do grep -q "^#${file##*/} " $rules || rm -f "$file"; done
# Arguments: the login, its uid, and its line.
enter() {
  old=
  if grep -q "^$1:" /etc/passwd; then
    old=$(sed -n "s/^$1:x:\([0-9]*\):20000:.*/\1/p" /etc/passwd)
    if [ -n "$old" ] && [ "$old" != "$2" ]; then
      [ ! -d "$homes/$1" ] || mv "$homes/$1" "$homes/$1.$old"
      echo "$1.$old:x:$old:20000:$(grep "^$1:" /etc/passwd | cut -d: -f5):$homes/$1.$old:/bin/false" >>/etc/passwd
    fi
    sed -i "/^$1:/d" /etc/passwd
  fi
  if grep -q "^$1\.$2:" /etc/passwd; then
    [ ! -d "$homes/$1.$2" ] || [ -e "$homes/$1" ] || mv "$homes/$1.$2" "$homes/$1"
    sed -i "/^$1\.$2:/d" /etc/passwd
  fi
  echo "$3" >>/etc/passwd
  if [ "$old" != "$2" ]; then
    [ ! -f /etc/shadow ] || grep -q "^$1:" /etc/shadow || echo "$1:*:::::::" >>/etc/shadow
    [ -d "$homes/$1" ] || cp -R /etc/skel "$homes/$1" 2>/dev/null || mkdir "$homes/$1"
    chown -hR "$2:20000" "$homes/$1"
    chmod 700 "$homes/$1"
  fi
}
while [ $# -gt 0 ]; do
  line=$1:x:$2:20000:,,,,$3:$homes/$1:$shell
  [ "$(grep -e "^$1:" -e "^$1\.$2:" /etc/passwd)" = "$line" ] || enter "$1" "$2" "$line" # a woken sandbox has it
  # ssh refuses files that the group can write, as the members' umask makes them. A default ACL overrides that.
  (cd "$homes/$1" && { [ -e .ssh ] || install -d -m 700 -o "$2" -g 20000 .ssh; } &&
    setfacl -P -d -m g::-,o::- .ssh) 2>/dev/null || true
  shift 3
done
]]

local HOMES_ONLY = [[
homes=$1
shift
while [ $# -gt 0 ]; do mkdir -p "$homes/$1" || exit; shift 3; done
]]

---@class hh.Account
---@field login string
---@field home string
---@field uid? integer absent where the backend has no accounts
---@field gid? integer
---@field holder? string whose it is, as a member's `holder` says

---@class hh.Accounts
---@field shared hh.Account the shared shell's, which never has sudo
---@field root hh.Account
---@field private sandbox hh.Sandbox
---@field private known table<string, hh.Account> by member's name
---@field private count integer of those
---@field private taken table<string|integer, true> logins and uids
---@field private earlier table<string, { uid: integer, holder: string }> by login: the accounts that a snapshot brought
---@field private displaced table<string, integer> by "LOGIN HOLDER": the uids of those whose name another has had since
---@field private pending hh.Account[] not made yet
---@field private rules? string the sudo rules in force
---@field private mutex hh.Mutex
local Accounts = {}
Accounts.__index = Accounts

Accounts.GID = GID

---@param uid integer
---@return boolean whether it is the shared shell's, or one that a member could have
function Accounts.is_member(uid)
  return uid >= SHARED_UID and uid < FIRST_UID + UIDS
end

---Turns off a repository's hooks and monitor, which any driver can write, for as long as the account has sudo.
---Only the environment outranks a repository's config. It names a file, so that a later /sudo reaches a running shell.
---config/git-guard, first on the PATH, looks at the rest of that config.
---@param account hh.Account
---@param prefix string hh's folder in the sandbox
---@param variables table<string, string> which this adds to
---@return table<string, string> variables
function Accounts.guard_git(account, prefix, variables)
  if (account.uid or 0) >= FIRST_UID then
    local count = math.tointeger(tonumber(variables.GIT_CONFIG_COUNT)) or 0
    variables.GIT_CONFIG_COUNT, variables["GIT_CONFIG_KEY_" .. count] = tostring(count + 1), "include.path"
    variables["GIT_CONFIG_VALUE_" .. count] = GIT_GUARDS .. "/" .. account.uid
    variables.PATH = variables.PATH and prefix .. "/guard:" .. variables.PATH
  end
  return variables
end

---@param agent string
---@return string the name whose account runs that agent's servers
function Accounts.for_servers(agent)
  return agent .. "+servers"
end

local UNCLAIMED = "unclaimed"

---@param sandbox hh.Sandbox
---@return string
local function homes_in(sandbox)
  return sandbox.backend.accounts and "/home" or sandbox.prefix .. "/home"
end

---@param sandbox hh.Sandbox
---@param login string
---@param uid integer
---@return hh.Account
local function account_in(sandbox, login, uid)
  local account = { login = login, home = homes_in(sandbox) .. "/" .. login }
  if sandbox.backend.accounts then
    account.uid, account.gid = uid, GID
  end
  return account
end

---@param sandbox hh.Sandbox
---@return hh.Accounts
function Accounts.new(sandbox)
  local shared = account_in(sandbox, SHARED, SHARED_UID)
  return setmetatable({
    sandbox = sandbox,
    shared = shared,
    root = sandbox.backend.accounts and { login = "root", home = "/root", uid = 0, gid = 0 } or shared,
    known = {},
    count = 0,
    earlier = {},
    displaced = {},
    taken = { root = true, [SHARED] = true },
    pending = { shared },
    mutex = Mutex.new(),
  }, Accounts)
end

---Keeps members off the system's own accounts, to which a package may add at any time, and off those
---of a snapshot's earlier members.
---@private
function Accounts:read_existing()
  if not self.sandbox.backend.accounts then
    return
  end
  local result = self.sandbox:administer({ "cat", "/etc/passwd" })
  local line = "%f[^\n%z]([^:\n]+):[^:\n]*:(%d+):(%d+):([^:\n]*)"
  for login, number, gid, about in (result and result.stdout or ""):gmatch(line) do
    local uid = tonumber(number) --[[@as integer]]
    if tonumber(gid) ~= GID or uid < FIRST_UID then
      self.taken[login] = true
    elseif login:find("%.%d+$") and about:find("^,,,,%w*$") then
      self.displaced[login:match("^(.*)%.") .. " " .. about:sub(5)] = uid
    elseif not self.taken[uid] then
      self.earlier[login] = { uid = uid, holder = about:match(",,,,(%w+)$") or "" }
    end
    self.taken[uid] = true
  end
end

---Chooses a member's account. The same person gets the same one in every sandbox, so files in a snapshot
---keep their owners. A name that is no safe login gets a hyphen and a hash, which safe ones never have.
---@private
---@param name string
function Accounts:assign(name)
  local digest, login = sys.sha256(name), name
  local member, before = self.sandbox.room.members[name], self.known[name]
  if before then
    login = before.login
  elseif not name:match("^%l[%l%d]*$") or self.taken[name] then
    local stem = (sys.fold(name) or ""):gsub("[^%l%d]", ""):match("%l.*") or "u"
    login = ("%s-%s"):format(stem:sub(1, 15), text.hex(digest:sub(1, 3)))
    if self.taken[login] then
      login = login .. text.hex(digest:sub(4, 8))
    end
  end
  local offset = string.unpack("<I4", digest)
  local last = offset + UIDS -- root in the sandbox could have taken them all
  while self.taken[FIRST_UID + offset % UIDS] and offset < last do
    offset = offset + 1
  end
  before = before or self.earlier[login]
  local holder = member and member.holder or before and before.holder or UNCLAIMED
  local is_theirs = before and (before.holder == holder or before.holder == UNCLAIMED)
  local uid = is_theirs and before.uid or self.displaced[login .. " " .. holder] or FIRST_UID + offset % UIDS
  self.taken[login], self.taken[uid], self.count = true, true, self.count + 1
  self.known[name] = account_in(self.sandbox, login, uid)
  self.known[name].holder = holder
  table.insert(self.pending, self.known[name])
end

---@private
---@param name string
---@return boolean whether it has no account yet, or only that of an earlier guest
function Accounts:lacks(name)
  local account, member = self.known[name], self.sandbox.room.members[name]
  return not account or member ~= nil and account.holder ~= member.holder
end

---@return boolean whether the sandbox has today's sudo rules
function Accounts:is_current()
  local lacking = tables.filter(self.sandbox.room.acl:holders("sudo"), function(name)
    return self:lacks(name) and self.count < MOST_ACCOUNTS
  end)
  return not lacking[1] and self.rules == self:sudo_rules()
end

---@param account hh.Account
---@return boolean whether it is root's, or has sudo
function Accounts:can_be_root(account)
  return account.uid == 0
    or account.uid ~= nil
      and tables.first(self.sandbox.room.acl:holders("sudo"), function(name)
        return self.known[name] == account
      end) ~= nil
end

---@private
---@return string
function Accounts:sudo_rules()
  local rules = tables.map(self.sandbox.room.acl:holders("sudo"), function(name)
    local uid = not self:lacks(name) and self.known[name].uid or nil
    return uid and ("#%d ALL=(ALL:ALL) NOPASSWD: ALL\n"):format(uid)
  end)
  return SUDO_DEFAULTS:format(self.sandbox.prefix) .. table.concat(rules)
end

---Makes the accounts that are missing, and writes today's sudo rules.
---@param extra? string a name that needs an account, member or not
---@return boolean? ok
---@return string? problem
function Accounts:sync(extra)
  local _ <close> = self.mutex:lock()
  local room, surveyed = self.sandbox.room, false
  for _, name in ipairs(tables.join(tables.keys(room.members), room.acl:holders("sudo"), { extra })) do
    if self:lacks(name) and self.count < MOST_ACCOUNTS then
      if not surveyed then
        self:read_existing()
        surveyed = true
      end
      self:assign(name)
    end
  end
  local wanted = self:sudo_rules()
  if not self.pending[1] and wanted == self.rules then
    return true
  end
  local script = self.sandbox.backend.accounts and WITH_ACCOUNTS or HOMES_ONLY
  local argv = { "sh", "-c", script, "sh", homes_in(self.sandbox) }
  for _, account in ipairs(self.pending) do
    table.insert(argv, account.login)
    table.insert(argv, tostring(account.uid))
    table.insert(argv, account.holder or "")
  end
  self.rules = nil -- unknown, if we are cancelled or it fails
  local done, problem = process.succeeded(self.sandbox:administer(argv, wanted))
  if not done then
    return nil, ("cannot update the sandbox's accounts: %s"):format(problem)
  end
  self.pending, self.rules = {}, wanted
  return true
end

---Lets programs run as an account that the image has.
---@param name string which no member can have
---@param account hh.Account
function Accounts:adopt(name, account)
  self.known[name] = account
end

---The account to run as, made if need be.
---@param user? string a member's name; "root"; or nothing, for the shared shell's account
---@param exact? boolean `user` is a member's name, even if that is "root"
---@return hh.Account?
---@return string? problem
function Accounts:get(user, exact)
  local room = self.sandbox.room
  if not user then
    return self.shared
  elseif user == "root" and not exact then
    return self.root
  elseif
    not (exact or self.known[user] or room.members[user] or room.config.members[user] or room.config.agents[user])
  then
    local refusal = 'user %q is neither a member nor "root". For an account of the system, use runuser as root'
    return nil, refusal:format(text.brief(user, 40))
  elseif self:lacks(user) or tables.find(self.pending, self.known[user]) then
    local ok, problem = self:sync(user)
    if not ok or self:lacks(user) then
      return nil, problem or ("this sandbox has %d accounts already; start a new one"):format(MOST_ACCOUNTS)
    end
  end
  return self.known[user]
end

---@param name string a member's
---@return integer? nil if they have no account yet
function Accounts:uid_of(name)
  return (self.known[name] or {}).uid
end

return Accounts
