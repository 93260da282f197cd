-- `hh doctor`: what works on this machine, and the command that mends the rest.
local modules = require("hh.modules")
local text = require("hh.util.text")

local LINE_BYTES = 1000

---"FAIL" is kept for what would stop this room. An engine that it does not use is merely "-".
---@param checkup hh.Checkup
---@param finding hh.Finding
---@return string
local function verdict(checkup, finding)
  if finding.ok then
    return "ok"
  elseif finding.minor then
    return "warn"
  end
  return checkup.needed and "FAIL" or "-"
end

---@param checkups hh.Checkup[]
---@return integer failures
local function report(checkups)
  local failures, width = 0, 0
  for _, checkup in ipairs(checkups) do
    width = math.max(width, utf8.len(checkup.subject) or 0)
  end
  local function row(mark, subject, words)
    local padding = (" "):rep(width - (utf8.len(subject) or 0))
    print(("%-4s  %s%s  %s"):format(mark, subject, padding, text.brief(tostring(words), LINE_BYTES)))
  end
  for _, checkup in ipairs(checkups) do
    for _, finding in ipairs(checkup.findings) do
      local mark = verdict(checkup, finding)
      if mark == "FAIL" then
        failures = failures + 1
      end
      row(mark, checkup.subject, finding.text)
      if finding.cure and not finding.ok then
        row("", "", "fix: " .. finding.cure)
      end
    end
  end
  return failures
end

---@type hh.Subcommand
return {
  summary = "Check the engines, the agent's program, the model and your overrides. Fails if the room could not work.",

  define = function(command)
    command:argument("room", "The room file to check for; the default room otherwise."):args("?")
  end,

  run = function(options)
    local path = options.room or modules.config_file("room.lua")
    local room, problem = require("hh.config.room").load(path)
    local checkups = require("hh.doctor").examine(room)
    local finding = { ok = room ~= nil, text = problem or path, cure = "hh check " .. path }
    table.insert(checkups, 1, { subject = "room", needed = true, findings = { finding } })
    local failures = report(checkups)
    if failures > 0 then
      print(("\n%s to mend."):format(text.count(failures, "problem")))
      return 1
    end
    print("\nNothing here would stop this room.")
    return 0
  end,
}
