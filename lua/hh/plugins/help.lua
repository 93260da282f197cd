-- /help, /who and /why: the room about itself.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local DECISIONS_SHOWN = 12

---@param decision hh.Decision
---@return string
local function explain(decision)
  local outcome = decision.verdict and "yes" or "no, " .. tostring(decision.reason)
  if decision.verdict == "ask" then
    outcome = (decision.approvals or 1) > 1 and ("asked %d people: "):format(decision.approvals) or "asked the owner: "
    outcome = outcome .. (decision.answer == nil and "no answer yet" or decision.answer and "yes" or "no")
    outcome = outcome
      .. (decision.by and ", said " .. table.concat(decision.approvers or { decision.by }, " and ") or "")
  end
  local subject = text.trim((decision.actor or "") .. " " .. text.brief(decision.about, 80))
  return ("%s: %s → %s (%s)"):format(decision.hook, subject, outcome, decision.where)
end

---@param command { synopsis: string, summary?: string }
---@return string
local function describe(command)
  return ("%s — %s"):format(command.synopsis, command.summary or "")
end

---@param commands hh.CommandsHandle
---@return string every command, the essential ones first
local function overview(commands)
  local essential, by_name, others = commands:essential(), {}, {}
  for _, command in ipairs(commands:list()) do
    by_name[command.name] = describe(command)
    if not tables.find(essential, command.name) then
      others[#others + 1] = describe(command)
    end
  end
  local top = tables.map(essential, function(name)
    return by_name[name]
  end)
  return table.concat(tables.join({ "Start with these:" }, top, { "More commands:" }, others), "\n")
end

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room

  plugin:command({
    name = "help",
    usage = "[COMMAND]",
    summary = "List the commands, or explain one.",
    run = function(call)
      local wanted, lines, names = table.concat(call.args, " "):lower():gsub("^/", ""), {}, {}
      if wanted == "" then
        return overview(room.commands)
      end
      for _, command in ipairs(room.commands:list()) do
        names[#names + 1] = command.name
        if (command.name .. " "):sub(1, #wanted + 1) == wanted .. " " then
          lines[#lines + 1] = describe(command)
        end
      end
      if not lines[1] then
        return nil, ("There is no command /%s.%s"):format(text.brief(wanted, 40), text.suggest(wanted, names, "/"))
      end
      return table.concat(lines, "\n")
    end,
  })

  plugin:command({
    name = "who",
    summary = "List the members and their rights.",
    run = function()
      local lines = tables.map(tables.keys(room.members), function(name)
        local member = room.members[name]
        local role = member.owner and "owner"
          or member:has("drive") and "driver"
          or member:has("own") and "own terminal"
          or "watcher"
        return ("%s: %s%s%s"):format(
          name,
          member.kind == "agent" and "agent, " or "",
          role,
          member:has("sudo") and ", sudo" or ""
        )
      end)
      return table.concat(lines, "\n")
    end,
  })

  plugin:command({
    name = "why",
    summary = "Show the policy's last decisions, and the hook behind each. Guests see their own.",
    run = function(call)
      local lines = {}
      for _, decision in ipairs(room:decisions()) do
        if decision.about ~= "/why" and (call.member.owner or decision.actor == call.member.name) then
          tables.keep(lines, explain(decision), DECISIONS_SHOWN)
        end
      end
      return lines[1] and table.concat(lines, "\n") or "The policy has decided nothing yet."
    end,
  })
end
