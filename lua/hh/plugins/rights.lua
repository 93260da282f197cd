-- Giving and taking rights: /grant, /revoke, /sudo, /unsudo, /drive and /panic.
local hh = require("hh")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local NAMED = { own = "a terminal of their own" }
local PANIC_SECONDS = 1 -- for which /panic's reply, and nothing else, waits to hear from the sandbox

---@param work hh.Fiber
---@return true
local function finished(work)
  work:ended()
  return true
end

---Checks the target and asks the policy. The owner can always take a right back, and anyone their own.
---@param call hh.Call
---@param right hh.Right
---@param revoke boolean
---@return string? target
---@return string? problem
local function permitted(call, right, revoke)
  local room, actor = call.room, call.member
  local target = (call.args[1] or ""):gsub("^@", "")
  local member = room.members[target]
  if target == "" then
    return nil, call.usage
  elseif target == room.owner then
    return nil, ("%s is the owner, who always has %s."):format(target, right)
  elseif not member and not (revoke and room.rights:has(target, right)) then
    return nil,
      ("Nobody here is called %s.%s /who lists the members."):format(
        text.brief(target, 40),
        text.suggest(target, tables.keys(room.members))
      )
  elseif revoke and (actor.owner or actor == member) then
    return target
  end
  local question = ("Let %s %s %s %s %s?"):format(
    actor.name,
    revoke and "take" or "give",
    right,
    revoke and "from" or "to",
    target
  )
  local allowed, reason = room:decide("grant", actor, { target = target, right = right, revoke = revoke }, question)
  if not allowed then
    return nil, ("Refused: %s."):format(reason)
  elseif not revoke and room.members[target] ~= member then
    return nil, target .. " left meanwhile."
  end
  return target
end

---/grant * own, or /revoke *.
---@param call hh.Call
---@param options? hh.GrantOptions those of a grant
---@return boolean? ok
---@return string? problem
local function for_everyone(call, options)
  local room, actor = call.room, call.member
  if options or not actor.owner then
    local question = ("Let %s %s everyone's own terminal?"):format(actor.name, options and "open" or "close")
    local allowed, reason = room:decide("grant", actor, { target = "*", right = "own", revoke = not options }, question)
    if not allowed then
      return nil, ("Refused: %s."):format(reason)
    end
  end
  if options then
    room:notice("info", actor.name .. " gave everyone a terminal of their own.")
    room.rights:give_everyone(options)
    return true
  end
  room.rights:take_everyone(actor.name)
  room:notice("info", actor.name .. " closed everyone's own terminal.")
  return room.rights:settle()
end

---@param call hh.Call
---@param right hh.Right
---@return boolean? ok
---@return string? problem
local function give(call, right)
  if right == "drive" and call.args[2] == "own" then
    right = "own"
    table.remove(call.args, 2)
  end
  local ask = right == "drive" and call.args[2] == "ask" or nil
  if ask then
    table.remove(call.args, 2)
  end
  local room, term = call.room, call.args[2]
  local options = { by = call.member.name, once = term == "once", seconds = term and text.seconds(term), ask = ask }
  if call.args[3] or term and not (options.once or options.seconds) then
    return nil, call.usage .. ", where TIME is like 90s, 10m or 2h."
  end
  local sandbox = room.sandbox:facts()
  if right == "own" and sandbox and not sandbox.accounts then
    return nil, ("The %s backend has no accounts, so it cannot keep people apart."):format(sandbox.backend)
  elseif call.args[1] == "*" and (right ~= "own" or options.once) then
    return nil, "Everyone at once can get only a terminal of their own: /grant * own."
  elseif call.args[1] == "*" then
    return for_everyone(call, options)
  end
  local target, problem = permitted(call, right, false)
  if not target then
    return nil, problem
  elseif right == "own" and room.members[target].kind == "agent" then
    return nil, "A terminal of one's own is for people. An agent needs drive."
  elseif ask and room.members[target].kind ~= "agent" then
    return nil, ('"ask" puts each of an agent\'s tool calls to the owner, and %s is a person.'):format(target)
  elseif options.once and (right ~= "drive" or room.members[target].kind ~= "agent") then
    return nil, '"once" gives an agent drive for one task. Otherwise give a time, such as 10m.'
  end
  if right == "sudo" and sandbox and not sandbox.accounts then
    return nil, ("The %s backend has no accounts, so hh grants no sudo there."):format(sandbox.backend)
  end
  local given, reason = room.rights:give(target, right, options)
  if not given then
    return nil, ("Refused: %s."):format(reason)
  end
  local span = options.once and " for one task" or term and " for " .. term or ""
  span = span .. (ask and ", with each tool call put to " .. room.owner or "")
  room:notice("info", ("%s gave %s %s%s."):format(call.member.name, target, NAMED[right] or right, span))
  if right ~= "sudo" then
    return true
  end
  return room.rights:settle()
end

---@param call hh.Call
---@param right hh.Right
---@return string|boolean|nil
---@return string? problem
local function take(call, right)
  if call.args[2] then
    return nil, call.usage
  elseif right == "drive" and call.args[1] == "*" then
    return for_everyone(call)
  end
  local name = (call.args[1] or ""):gsub("^@", "")
  if right == "drive" and call.room.rights:has(name, "own") and not call.room.rights:has(name, "drive") then
    right = "own"
  end
  local target, problem = permitted(call, right, true)
  if not target then
    return nil, problem
  elseif not call.room.rights:take(target, right, call.member.name) then
    return ("%s does not have %s."):format(target, right)
  end
  call.room:notice("info", ("%s took %s from %s."):format(call.member.name, NAMED[right] or right, target))
  return call.room.rights:settle()
end

---Asks the owner, and withdraws the question if the member is granted drive or leaves meanwhile.
---@param room hh.RoomHandle
---@param member hh.Member
---@param options hh.AskOptions
---@return boolean yes
---@return string? reason for a no
---@return hh.Answered?
local function ask_to_drive(room, member, options)
  local possible, reason = room.rights:may_hold(member.name, "drive")
  if not possible then
    return false, reason -- a yes would be of no use
  end
  local function settled_by(event)
    return function()
      room:wait(event, function()
        return member:has("drive") or room.members[member.name] ~= member
      end)
      return member:has("drive"), "you left"
    end
  end
  return hh.race(function()
    return room:ask(("Let %s drive?"):format(member.name), options)
  end, settled_by("grant"), settled_by("leave"))
end

---@param plugin hh.Plugin
return function(plugin)
  local room, asking = plugin.room, setmetatable({}, { __mode = "k" })

  ---@param verb fun(call: hh.Call, right: hh.Right): any, string?
  ---@param right hh.Right
  local function with_right(verb, right)
    return function(call)
      return verb(call, right)
    end
  end
  plugin:command({
    name = "grant",
    usage = "NAME|* [ask|own] [TIME|once]",
    summary = "Let someone type in the shell, or an agent act in the sandbox. With ask, each of its calls needs a yes. "
      .. "With own, only in a terminal of their own.",
    run = with_right(give, "drive"),
  })
  plugin:command({
    name = "revoke",
    usage = "NAME|*",
    summary = "Take drive away, or else own, and end that member's task and terminals.",
    run = with_right(take, "drive"),
  })
  plugin:command({
    name = "sudo",
    usage = "NAME [TIME]",
    summary = "Give someone's account sudo in the sandbox.",
    run = with_right(give, "sudo"),
  })
  plugin:command({ name = "unsudo", usage = "NAME", summary = "Take sudo away.", run = with_right(take, "sudo") })

  plugin:command({
    name = "drive",
    summary = "Take the keyboard. A watcher asks the owner for it.",
    run = function(call)
      local member = call.member
      if member:has("drive") then
        return true
      elseif asking[member] then
        return nil, "You have asked already, and the owner has not answered yet."
      end
      asking[member] = true
      local allowed, reason, decision = room:decide("drive", member, {}, function(options)
        return ask_to_drive(room, member, options)
      end)
      asking[member] = nil
      if member:has("drive") then -- by a /grant meanwhile, whose term stands
        return true
      elseif not allowed or room.members[member.name] ~= member then
        return nil, ("You cannot drive: %s."):format(reason or "you left")
      end
      allowed, reason = room.rights:give(member.name, "drive", { by = decision.by })
      if not allowed then
        return nil, ("You cannot drive: %s."):format(reason)
      end
      room:notice("info", member.name .. " may drive.")
      return true
    end,
  })

  plugin:command({
    name = "panic",
    summary = "Take every right from everyone, stop every task, and end the root shell.",
    browser = true,
    privileged = true,
    run = function(call)
      room.rights:take_all(call.member.name)
      room:notice("warn", call.member.name .. " took back all rights and stopped every task.")
      local settling = plugin:spawn(function()
        room.agents:cancel({}, call.member.name .. " stopped everything")
        local settled, problem = room.rights:settle()
        if not settled then
          call.member:notice("error", tostring(problem))
        end
      end)
      if room.sandbox:status().paused or not hh.timeout(PANIC_SECONDS, finished, settling) then
        return "The sandbox has yet to answer. What runs there ends as soon as it does; /sbx stop removes it."
      end
    end,
  })
end
