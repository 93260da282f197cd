-- Each driver's program runs under the helper's steward, which lets it do to a workspace file what the file's owner
-- can. This says who gets one, and makes sudo work below it. docs/trust.md has the rules.
--
-- Linux lets only a file's owner change its mode or times, and archives leave folders that only their owner can write.
-- One uid for all would let an agent signal a sudoer, read their /tmp and pass for them in the history. A preloaded
-- library misses static programs, and a mount needs SYS_ADMIN. So a seccomp filter has calls that change files wait
-- for the steward. That gives the file to the caller, and the kernel then judges the call as ever, so the steward acts
-- on nobody's word. The filter turns set-uid off, which is why the steward also starts sudo.
local process = require("hh.async.process")
local text = require("hh.util.text")

local REAL_SUDO = "/usr/lib/hh/sudo"

-- Its arguments are the helper, and the real sudo's new place. The script that takes the old one does without the
-- helper where it can, since a backend may need sudo to install that.
local PREPARE = [[
set -e
"$1" steward || exit 0
[ -u /usr/bin/sudo ] || exit 0
mkdir -p "${2%/*}"
cat >/usr/bin/sudo.new <<END
#!/bin/sh
case \$0 in *edit) set -- -e "\$@" ;; esac
while read -r hh_key hh_value; do
  [ "\$hh_key" != NoNewPrivs: ] || break
done </proc/self/status
[ "\$hh_value" != 1 ] || exec $1 outside sudo "\$@"
exec $2 "\$@"
END
chmod 755 /usr/bin/sudo.new
! command -v dpkg-divert >/dev/null || dpkg-divert --quiet --local --no-rename --divert "$2" /usr/bin/sudo || true
mv -f /usr/bin/sudo "$2"
mv -f /usr/bin/sudo.new /usr/bin/sudo
]]

local steward = {}

---Finds out whether the sandbox's kernel allows a steward, and tells the room if not.
---@param sandbox hh.Sandbox
function steward.prepare(sandbox)
  if not sandbox.backend.accounts or sandbox.has_steward == false then
    return
  end
  local said, problem = process.succeeded(sandbox:administer({ "sh", "-c", PREPARE, "sh", sandbox.helper, REAL_SUDO }))
  sandbox.has_steward = said == ""
  if not (sandbox.has_steward or sandbox.fork) then
    local warning = "In this sandbox only a file's owner can change its mode or its times (%s). For every driver to, "
      .. "it needs Linux 5.9 or later, with seccomp."
    sandbox.room:notice("warn", warning:format(text.brief(text.trim(said or tostring(problem)), 200)))
  end
end

---The part of a launch that says who runs it. A learner's does not come from here.
---@param sandbox hh.Sandbox
---@param account hh.Account
---@return { uid?: integer, gid?: integer, groups?: integer[], shared?: string, outside?: string }
function steward.launch(sandbox, account)
  local launch = { uid = account.uid, gid = account.gid }
  if (account.uid or 0) ~= 0 then
    launch.groups, launch.shared = sandbox.groups, sandbox.has_steward and sandbox.workspace or nil
    -- What sudo starts is not below the shell that asked, and a revoke finds the shared account's jobs by descent.
    launch.outside = account ~= sandbox.accounts.shared and REAL_SUDO or nil
  end
  return launch
end

return steward
