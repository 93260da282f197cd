-- `room.tools`: the scripts that agents have as tools, and those that are proposed.
local tables = require("hh.util.tables")

local BY_NAME, ONE = "scripts: table<string, hh.Script> -- by name", { "script: hh.Script", "by: string" }

---@param house hh.House
return function(house)
  local scripts = house.scripts
  local verb = house.room.verbs:group("tools", scripts)

  verb("approved", {
    returns = BY_NAME,
    run = function()
      return tables.merge(scripts.approved)
    end,
  })
  verb("proposed", {
    returns = BY_NAME,
    run = function()
      return tables.merge(scripts.proposed)
    end,
  })
  verb("propose", {
    summary = "Reads a file in the sandbox, as that member, and offers it.",
    args = { "path: string", "name: string", "by: string" },
    returns = "script?: hh.Script",
  })
  verb("approve", { args = ONE, returns = "ok?: boolean" })
  verb("reject", { args = ONE })
  verb("withdraw", { args = ONE, returns = "ok?: boolean" })
end
