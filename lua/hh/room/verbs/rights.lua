-- `room.rights`: who holds drive, sudo and own. These do not ask whether the giver may give a right, as
-- `room:grant` and its like do.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local NAMED = { own = "a terminal of their own" }
local NAME, RIGHT, BY = "name: string", 'right: "drive"|"sudo"|"own"', "by?: string"
local NO_ACCOUNTS = {
  own = "The %s backend has no accounts, so it cannot keep people apart.",
  sudo = "The %s backend has no accounts, so hh grants no sudo there.",
}

---What the `grant` hook is asked. The owner can always take a right back, and anyone their own.
---@param call hh.VerbCall
---@param target string a name, or "*"
---@param right hh.Right
---@param revoke boolean
---@param is_held? boolean they have it, though they may be away
---@return table|boolean|nil request
---@return string? question or the problem
local function request(call, target, right, revoke, is_held)
  local room, actor, member = call.room, call.member, call.room.members[target]
  call.notes.target, call.notes.right, call.notes.member = target, right, member
  if target == room.owner then
    return nil, ("%s is the owner, who always has %s."):format(target, right)
  elseif not (member or target == "*" and right == "own" or is_held) then
    local hint = text.suggest(target, tables.keys(room.members))
    return nil, ("Nobody here is called %s.%s /who lists the members."):format(text.brief(target, 40), hint)
  elseif revoke and (actor.owner or actor == member) then
    return true
  end
  local deed = target == "*" and (revoke and "close" or "open") .. " everyone's own terminal"
    or (revoke and "take %s from %s" or "give %s to %s"):format(right, target)
  return { target = target, right = right, revoke = revoke }, ("Let %s %s?"):format(actor.name, deed)
end

---@param call hh.VerbCall
---@param right hh.Right
---@param name string
---@param words? string such as "ask 10m"
---@return table|boolean|nil request
---@return string? question or the problem
local function check_giving(call, right, name, words)
  local mode, rest = (words or ""):match("^%s*(%S*)%s*(.-)%s*$")
  local has_mode = right == "drive" and (mode == "own" or mode == "ask")
  local term, target = has_mode and rest or text.trim(words or ""), name:gsub("^@", "")
  local ask, once, seconds = has_mode and mode == "ask" or nil, term == "once", text.seconds(term)
  local sandbox, member = call.room.sandbox:facts(), call.room.members[target]
  local is_agent = member and member.kind == "agent"
  right = has_mode and mode == "own" and "own" or right
  call.notes.options = { by = call.by, once = once, seconds = seconds, ask = ask }
  call.notes.span = (once and " for one task" or seconds and " for " .. term or "")
    .. (ask and ", with each tool call put to " .. call.room.owner or "")
  if term ~= "" and not (once or seconds) then
    return nil, call.usage .. ", where TIME is like 90s, 10m or 2h."
  elseif NO_ACCOUNTS[right] and sandbox and not sandbox.accounts then
    return nil, NO_ACCOUNTS[right]:format(sandbox.backend)
  elseif target == "*" and (right ~= "own" or once) then
    return nil, "Everyone at once can get only a terminal of their own: /grant * own."
  elseif right == "own" and is_agent then
    return nil, "A terminal of one's own is for people. An agent needs drive."
  elseif member and ask and not is_agent then
    return nil, ('"ask" puts each of an agent\'s tool calls to the owner, and %s is a person.'):format(target)
  elseif member and once and not (right == "drive" and is_agent) then
    return nil, '"once" gives an agent drive for one task. Otherwise give a time, such as 10m.'
  end
  return request(call, target, right, false)
end

---@param call hh.VerbCall
---@return boolean? ok
---@return string? problem
local function give(call)
  local room, target, right = call.room, call.notes.target, call.notes.right
  if target == "*" then
    room:notice("info", call.by .. " gave everyone a terminal of their own.")
    room.rights:give_everyone({ by = call.by, seconds = call.notes.options.seconds })
    return true
  elseif room.members[target] ~= call.notes.member then
    return nil, target .. " left meanwhile."
  end
  local given, reason = room.rights:give(target, right, call.notes.options)
  if not given then
    return nil, ("Refused: %s."):format(reason)
  end
  room:notice("info", ("%s gave %s %s%s."):format(call.by, target, NAMED[right] or right, call.notes.span))
  if right == "sudo" then
    return room.rights:settle()
  end
  return true
end

---@param call hh.VerbCall
---@return boolean? ok
---@return string? problem
local function take(call)
  local room, target, right = call.room, call.notes.target, call.notes.right
  if target == "*" then
    room.rights:take_everyone(call.by)
    room:notice("info", call.by .. " closed everyone's own terminal.")
  elseif room.rights:take(target, right, call.by) then
    room:notice("info", ("%s took %s from %s."):format(call.by, NAMED[right] or right, target))
  else
    call.notes.reply = ("%s does not have %s."):format(target, right)
    return true
  end
  return room.rights:settle()
end

---@param right hh.Right
---@return hh.Verb
local function giving(right)
  return {
    args = { NAME, 'term?: text -- such as "10m", and for drive "once", "ask" or "own"' },
    returns = "ok?: boolean",
    hook = "grant",
    check = function(call, name, term)
      return check_giving(call, right, name, term)
    end,
    run = give,
  }
end

---@param right hh.Right
---@param acl hh.Acl
---@return hh.Verb
local function taking(right, acl)
  return {
    args = { NAME },
    returns = "ok?: boolean",
    hook = "grant",
    check = function(call, name)
      local target = name:gsub("^@", "")
      local has_own, is_held = acl:has(target, "own") or acl:keeps_own(target), acl:has(target, right)
      local is_own = right == "drive" and (name == "*" or has_own and not is_held)
      return request(call, target, is_own and "own" or right, true, is_own or is_held)
    end,
    run = take,
    reply = function(call, ok, problem)
      return call.notes.reply or ok, problem
    end,
  }
end

---@param house hh.House
return function(house)
  local top, verb = house.room.verbs:group(), house.room.verbs:group("rights", house.room.acl)

  top("grant", giving("drive"), {
    command = "grant",
    usage = "NAME|* [ask|own] [TIME|once]",
    summary = "Let someone type in the shell, or an agent act in the sandbox. With ask, each of its calls needs a yes. "
      .. "With own, only in a terminal of their own.",
  })
  top("revoke", taking("drive", house.room.acl), {
    command = "revoke",
    usage = "NAME|*",
    summary = "Take drive away, or else own, and end that member's task and terminals.",
  })
  top("sudo", giving("sudo"), {
    command = "sudo",
    usage = "NAME [TIME]",
    summary = "Give someone's account sudo in the sandbox.",
  })
  top("unsudo", taking("sudo", house.room.acl), { command = "unsudo", summary = "Take sudo away." })

  verb("has", {
    args = { "name: string -- of a member, or of a key holder who is away", RIGHT },
    returns = "has: boolean",
    anyone = true,
  })
  verb("holders", { args = { RIGHT }, returns = "names: string[] -- the owner's first", anyone = true })
  verb("may_hold", {
    summary = "Whether the policy's `hold` hook would let `give` succeed now.",
    args = { NAME, RIGHT, BY },
    returns = { "allowed: boolean", "reason?: string" },
  })
  verb("give", {
    args = { NAME, RIGHT, "given?: { by?: string, seconds?: number, once?: boolean, ask?: boolean }" },
    returns = { "given: boolean -- unless the policy's `hold` hook refuses", "reason?: string" },
  })
  verb("take", { args = { NAME, RIGHT, BY }, returns = "had: boolean" })
  verb("give_everyone", {
    summary = "Gives `own` to every person, latecomers too.",
    args = { "given: { by?: string, seconds?: number, once?: boolean }" },
  })
  verb("take_everyone", { summary = "Takes `own` from all who hold it, and gives it to no latecomer.", args = { BY } })
  verb("take_all", {
    summary = 'Takes every right from everyone but the owner, after a "panic" event, and ends the root shell with its jobs.',
    args = { "by: string" },
  })
  verb("settle", {
    summary = "Waits until the sandbox agrees: a revoked agent's processes are gone, and the sudo rules are today's.",
    returns = "ok?: boolean",
    run = function()
      return house:await_rights()
    end,
  })
end
