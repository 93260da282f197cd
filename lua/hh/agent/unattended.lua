-- Nobody sits at an agent's shell. These keep its commands from waiting for a person, and its
-- background jobs from dying of a closed pipe.
local unattended = {}

unattended.VARIABLES = {
  EDITOR = "true",
  VISUAL = "true",
  GIT_EDITOR = "true",
  GIT_SEQUENCE_EDITOR = "true",
  PAGER = "cat",
  GIT_PAGER = "cat",
  MANPAGER = "cat",
  GIT_TERMINAL_PROMPT = "0",
  SSH_ASKPASS_REQUIRE = "never",
  DEBIAN_FRONTEND = "noninteractive",
  PIP_NO_INPUT = "1",
}

---How the processes that `shell` adds are named. They are hh's, and not worth telling of.
unattended.RELAY = "hh-relay"

-- An agent stops reading a command's output when the command ends, so a background job would die at its
-- next write; or it reads until the last writer has gone, and waits for that job. Each needs its own relay.
local RELAYS = {
  stops = [[
exec bash "$@" > >(exec -a hh-relay tee -p /dev/null) 2> >(exec -a hh-relay tee -p /dev/null >&2)]],
  waits = [[
exec > >(LC_ALL=C stdbuf -oL sed "/hh-end-$$\$/{s///;/./p;Q}"; exec -a hh-relay cat >/dev/null 2>&1) 2>&1
bash "$@"
code=$?
echo "hh-end-$$"
exit $code]],
}

---Lines for a launcher script. They make $own/bash, and name it in $relayed, which is empty without bash
---and GNU's utilities.
---@param agent "stops"|"waits" what it does about a command's output
---@param first? string a line for it to run before each command
---@return string
function unattended.shell(agent, first)
  local script = [[
relayed=
if bash=$(command -v bash) && tee -p </dev/null 2>/dev/null; then
  { echo "#!$bash" && cat; } >"$own/bash" <<'END' && chmod 700 "$own/bash" && relayed=$own/bash
%s
END
fi
]]
  return script:format((first and first .. "\n" or "") .. RELAYS[agent])
end

return unattended
