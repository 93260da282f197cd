-- The walls around the shell of someone who has a terminal of their own, and no drive: a learner.
-- docs/teaching.md says what they hold, and what they do not.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PROCESSES, LEAST_PROCESSES = 16, 32 -- one learner's share of the sandbox's is 1 in 16
local MEMORY = 4 -- and one process's share of its memory is 1 in 4

-- Its arguments are the processes, the kilobytes, and then the program. Without setpriv, `newgrp` would
-- lead back into the members' group, which may write the workspace. Of the two names for the limit on
-- processes, the second is dash's.
local CONFINE = [[
set -e
umask 077
ulimit -u "$1" 2>/dev/null || ulimit -p "$1"
ulimit -d "$2"
echo 1000 >/proc/self/oom_score_adj
shift 2
command -v setpriv >/dev/null || { echo "This image lacks setpriv. Add util-linux to sandbox.packages." >&2; exit 1; }
exec nice -n 10 setpriv --no-new-privs "$@"]]

local confinement = {}

---@param backend string one without accounts
---@return string
function confinement.refusal(backend)
  return ("the %s backend has no accounts, so it cannot keep people apart"):format(backend)
end

---@param argv string[]
---@param limits hh.Limits the sandbox's
---@return string[]
function confinement.around(argv, limits)
  local processes = math.max(limits.processes // PROCESSES, LEAST_PROCESSES)
  local kilobytes = text.kilobytes(limits.memory) // MEMORY
  return tables.join({ "sh", "-c", CONFINE, "sh", ("%d"):format(processes), ("%d"):format(kilobytes) }, argv)
end

return confinement
