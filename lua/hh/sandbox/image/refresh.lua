-- What each launch brings up to date, whatever the image held: the proxy settings, the time zone, the shells'
-- start-up file, approved scripts, accounts and sudo rules. Its time is mostly that of the programs it starts.
local Accounts = require("hh.sandbox.accounts")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local steward = require("hh.sandbox.accounts.steward")
local uv = require("luv")

-- Arguments: hh's folder, the workspace, the members' group, the proxy's URL and hh's name server, or nothing;
-- then the host's time zone, and the text of git-guard. stdin is the shared shell's start-up file.
local SETTINGS = [[
set -e
[ -d "$1/guard" ] && [ -d "$2" ] || mkdir -p "$1/guard" "$2"
cat >"$1/bashrc"
[ -n "$3" ] || exit 0
printf %s "$7" >"$1/guard/git"
chmod 755 "$1" "$1/guard" "$1/guard/git"
grep -qs ":$3:" /etc/group || echo "hh:x:$3:" >>/etc/group
chgrp "$3" "$2"
chmod 2775 "$2"
if [ -d /etc/apt/apt.conf.d ]; then
  file=/etc/apt/apt.conf.d/99hh-proxy
  [ ! -e $file ] && [ ! -L $file ] || rm -f $file
  [ -z "$4" ] || printf 'Acquire::%s::Proxy "%s";\n' http "$4" https "$4" >$file
fi
if [ -n "$5" ]; then
  [ ! -L /etc/resolv.conf ] || rm /etc/resolv.conf
  read -r name </proc/sys/kernel/hostname
  echo "nameserver $5" >/etc/resolv.conf || true # an owner may have mounted these read-only
  grep -qsw "$name" /etc/hosts || echo "127.0.0.1 $name" >>/etc/hosts || true
fi
# Members' git trusts the workspace, whose files have many owners. Root's must not, as older snapshots had it;
# nor may it take a folder of root's that anyone can fill, such as the workspace itself, for a bare repository.
: >>/etc/gitconfig
[ ! -s /etc/gitconfig ] || sed -i '/^\s*directory = \*$/d' /etc/gitconfig
[ -s /etc/gitconfig ] && grep -q bareRepository /etc/gitconfig ||
  printf '[safe]\n\tbareRepository = explicit\n' >>/etc/gitconfig
printf '[include]\npath = /etc/gitconfig\n[safe]\ndirectory = *\nbareRepository = all\n' >"$1/gitconfig"
if [ -f "/usr/share/zoneinfo/$6" ]; then
  { ln -sf "/usr/share/zoneinfo/$6" /etc/localtime && echo "$6" >/etc/timezone; } || true
fi
[ -d /etc/profile.d ] || mkdir -p /etc/profile.d
{
  echo "[ \"\$(id -u)\" = 0 ] || { umask 002; export GIT_CONFIG_SYSTEM=$1/gitconfig; }"
  echo "PATH=\$PATH:$1/bin"
  echo "case \$USER in root | room) ;; *) PATH=$1/guard:\$PATH ;; esac"
  [ -z "$4" ] || echo "export http_proxy=$4 https_proxy=$4 HTTP_PROXY=$4 HTTPS_PROXY=$4 no_proxy=$no_proxy NO_PROXY=$no_proxy"
} >/etc/profile.d/hh.sh
]]

---@return string name such as "Europe/Berlin", or nothing if the host's zone has none
local function time_zone()
  local zone = os.getenv("TZ") or uv.fs_readlink("/etc/localtime") or fs.read("/etc/timezone") or ""
  return zone:gsub("^:", ""):gsub("^.*/zoneinfo/", ""):match("^(%a[%w_+/-]*)\n?$") or ""
end

---@param sandbox hh.Sandbox
---@return boolean? ok
---@return string? problem
local function write_files(sandbox)
  local group = sandbox.backend.accounts and tostring(Accounts.GID) or ""
  local proxy, nameserver = sandbox:proxy_variables().http_proxy or "", sandbox.nameserver or ""
  local argv = { "sh", "-c", SETTINGS, "sh", sandbox.prefix, sandbox.workspace, group, proxy, nameserver, time_zone() }
  table.insert(argv, assert(fs.read(paths.shipped("config/git-guard"))))
  local bashrc, unreadable = fs.read_text(modules.config_file("bashrc"))
  if not bashrc then
    return nil, unreadable
  end
  local done, problem = process.succeeded(sandbox:administer(argv, bashrc))
  if not done then
    return nil, ("cannot set the sandbox up, for which its image needs sh and the core utilities: %s"):format(problem)
  end
  return true
end

---@param sandbox hh.Sandbox
---@param scripts hh.Scripts
---@return boolean? ok
---@return string? problem
return function(sandbox, scripts)
  local syncing <close> = fiber.spawn(sandbox.accounts.sync, sandbox.accounts)
  local preparing <close> = fiber.spawn(steward.prepare, sandbox)
  local installing <close> = fiber.spawn(scripts.follow, scripts, sandbox)
  local written, problem = write_files(sandbox)
  if written then
    written, problem = installing:join()
  end
  if not written then
    return nil, problem
  end
  preparing:join()
  return syncing:join()
end
