-- /term: listing, viewing, opening and closing terminals.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local NAME_RULE = "A terminal's name is up to 32 letters, digits, hyphens or underscores."
local COMMAND_BYTES = 4096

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

---@param call hh.Call
---@param action "open"|"close"
---@param terminal { name: string, owner?: string, command?: string }
---@return string? refusal
local function refusal(call, action, terminal)
  local request = { name = terminal.name, owner = terminal.owner, command = terminal.command }
  local running = terminal.command and ", which runs " .. terminal.command or ""
  local question = ("Let %s %s the terminal %s%s?"):format(call.member.name, action, terminal.name, running)
  local allowed, reason = call.room:decide("terminal", call.member, { action = action, terminal = request }, question)
  return not allowed and ("You cannot %s %s: %s."):format(action, terminal.name, reason) or nil
end

---Shows the caller a terminal that they have opened, if they have a screen.
---@param call hh.Call
---@param name string
---@return boolean
local function enter(call, name)
  call.result.term = name
  if call.room.terminals:viewed(call.client) then
    call.room.terminals:watch(call.client, { term = name })
  end
  return true
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function new(call)
  local room, name, command = call.room, call.text:match("^(%S+)%s*(.-)%s*$")
  command = command ~= "" and command or nil
  if not name then
    return nil, call.usage
  elseif not text.is_label(name, 32) then
    return nil, NAME_RULE
  elseif name == "root" or room.members[name] or tables.find(room.commands:subcommands("term"), name) then
    return nil, ("The name %s is kept for something else. Pick another."):format(name)
  elseif command and #command > COMMAND_BYTES then
    return nil, ("A terminal's command is at most %s. Put it in a script."):format(text.size(COMMAND_BYTES))
  end
  local refused = refusal(call, "open", { name = name, command = command })
  if refused then
    return nil, refused
  end
  local opened, problem =
    room.terminals:open(name, { command = command, by = call.member.name, size = call.client.size })
  if not opened then
    return nil, ("Cannot open %s: %s."):format(name, problem)
  end
  local running = command and ": " .. text.brief(command, 200) or "."
  room:notice("info", ("%s opened the terminal %s%s"):format(call.member.name, name, running))
  return enter(call, name)
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function mine(call)
  local terminals, member = call.room.terminals, call.member
  local name = terminals:name_for(member.name)
  local refused = not terminals:get(name) and refusal(call, "open", { name = name, owner = member.name })
  if refused then
    return nil, refused
  end
  local opened, problem = terminals:open_own(member)
  if not opened then
    return nil, ("Cannot open your terminal: %s."):format(problem)
  end
  return enter(call, opened)
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function close(call)
  local room, by = call.room, call.member.name
  local terminal = room.terminals:get(call.args[1])
  if #call.args ~= 1 then
    return nil, call.usage
  elseif not terminal then
    return nil, ("There is no terminal %s. /term lists them."):format(text.brief(call.args[1], 40))
  elseif terminal.root and not call.member:has("sudo") then
    return nil, "Only a sudoer closes the root shell."
  end
  local refused = refusal(call, "close", terminal)
  if refused then
    return nil, refused
  elseif (room.terminals:get(terminal.name) or terminal).owner ~= terminal.owner then
    return nil, ("%s has become another terminal meanwhile."):format(terminal.name)
  end
  local closed, problem = room.terminals:close(terminal.name, by)
  if not closed then
    return nil, ("Cannot close it: %s."):format(problem)
  end
  room:notice("info", ("%s closed the terminal %s."):format(by, terminal.name))
  return true
end

---@param plugin hh.Plugin
return function(plugin)
  local terminals = plugin.room.terminals
  local function names()
    return tables.map(terminals:list(), function(terminal)
      return terminal.name
    end)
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
  plugin:command({
    name = "term new",
    usage = "NAME [COMMAND]",
    summary = "Open a shared terminal, with a shell or a command in it.",
    run = new,
  })
  plugin:command({ name = "term mine", summary = "Go to a terminal of your own, in your own account.", run = mine })
  plugin:command({
    name = "term close",
    usage = "NAME",
    summary = "Close a terminal, and end what runs in it.",
    complete = names,
    run = close,
  })
  plugin:command({
    name = "term follow",
    usage = "NAME",
    summary = "View whichever terminal that person views, until you choose one.",
    run = function(call)
      if #call.args ~= 1 then
        return nil, call.usage
      end
      return terminals:watch(call.client, { follow = call.args[1]:gsub("^@", "") })
    end,
  })
  plugin:command({
    name = "term take",
    summary = "Take the keyboard from someone who is in the middle of a line.",
    run = function(call)
      local taken, problem = terminals:take(call.client)
      return taken, problem and ("You cannot type here: %s."):format(problem)
    end,
  })
end
