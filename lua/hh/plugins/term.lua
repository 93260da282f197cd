-- /term: listing terminals, and viewing one.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@param terminal hh.TerminalFacts
---@return string
local function describe(terminal)
  local what = terminal.root and "a root shell" or terminal.owner and terminal.owner .. "'s own" or "shared"
  if terminal.command then
    local state = terminal.code and ("ended with code %d"):format(terminal.code) or "runs"
    what = ("%s, %s: %s"):format(what, state, text.brief(terminal.command, 60))
  end
  local viewers = terminal.viewers[1] and "; viewed by " .. text.brief(table.concat(terminal.viewers, ", "), 80)
  return ("%s — %s%s"):format(terminal.name, what, viewers or "")
end

---@param plugin hh.Plugin
return function(plugin)
  local terminals = plugin.room.terminals
  local function names()
    return tables.pluck(terminals:list(), "name")
  end

  plugin:command({
    name = "term",
    usage = "[NAME]",
    summary = "List the terminals, or view one.",
    complete = names,
    run = function(call)
      local name = call.args[1]
      if not name then
        return table.concat(tables.map(terminals:list(), describe), "\n")
      elseif not terminals:get(name) then
        local hint = text.suggest(name, tables.join(names(), call.room.commands:subcommands("term")), "/term ")
        return nil, ("There is no terminal %s.%s /term lists them."):format(text.brief(name, 40), hint)
      end
      return terminals:watch(call.client, { term = name })
    end,
  })
  plugin:verb("terminals.follow", {
    command = "term follow",
    summary = "View whichever terminal that person views, until you choose one.",
    args = { "name: string" },
    returns = "ok?: boolean",
    run = function(call, name)
      return terminals:watch(call.client, { follow = name:gsub("^@", "") })
    end,
  })
end
