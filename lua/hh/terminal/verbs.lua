-- `room.terminals`: opening and closing terminals, and what each screen shows. A direct call does not ask whether
-- a member may open or close one; who views and types is always put to the policy.
local Access = require("hh.terminal.access")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---As in the `terminals` frame.
---@class hh.TerminalFacts
---@field name string
---@field owner? string
---@field command? string
---@field code? integer with which its command has ended
---@field root? true
---@field rows integer
---@field cols integer
---@field typist? string
---@field viewers string[]

local COMMAND_BYTES = 4096
local NO_SCREEN = "this connection has no screen"
local NAME, CLIENT, OK = "name: string", "client: hh.Client", "ok?: boolean"

---What the `terminal` hook is asked.
---@param call hh.VerbCall
---@param action "open"|"close"
---@param terminal { name: string, owner?: string, command?: string }
---@return table request
---@return string question
---@return string refusal
local function request(call, action, terminal)
  local running = terminal.command and ", which runs " .. terminal.command or ""
  return Access.request(action, terminal),
    ("Let %s %s the terminal %s%s?"):format(call.by, action, terminal.name, running),
    ("You cannot %s %s"):format(action, terminal.name)
end

---Shows the caller a terminal that they have opened, if they have a screen.
---@param call hh.VerbCall
---@param name string?
---@param problem string?
---@return boolean? ok
---@return string? problem
local function enter(call, name, problem)
  call.result.term = name
  if name and call.room.terminals:viewed(call.client) then
    call.room.terminals:watch(call.client, { term = name })
  end
  return name and true, problem and ("Cannot open %s: %s."):format(call.values.name or "your terminal", problem)
end

---@param house hh.House
return function(house)
  local room, registry, views, shells = house.room, house.terminals, house.views, house.shells
  local verb = room.verbs:group("terminals", views)

  local function list()
    return tables.map(views:frame().list, tables.merge)
  end
  local function get(_, name)
    return tables.lookup(list(), "name", name)
  end
  local function no_such(name)
    return nil, ("there is no terminal %s"):format(text.brief(name, 40))
  end

  verb("list", { returns = "terminals: hh.TerminalFacts[] -- oldest first", anyone = true, run = list })
  verb("get", { args = { NAME }, returns = "terminal: hh.TerminalFacts|nil", anyone = true, run = get })
  verb("open", {
    summary = "Opens a shared terminal, and returns once one can type. A shell's closes when it exits; a command's stays.",
    args = { NAME, "given?: hh.OpenOptions" },
    options = { "command", "user", "by", "size", "on_close" },
    returns = OK,
    run = function(_, name, given)
      local terminal, problem = shells:open(tables.merge(given, { name = name }))
      return terminal and true, problem
    end,
  })
  verb("new", {
    command = "term new",
    summary = "Open a shared terminal, with a shell or a command in it.",
    args = { NAME, "command?: text" },
    returns = "name?: string",
    hook = "terminal",
    check = function(call, name, command)
      if not text.is_label(name, 32) then
        return nil, "A terminal's name is up to 32 letters, digits, hyphens or underscores."
      elseif name == "root" or room.members[name] or tables.find(room.commands:subcommands("term"), name) then
        return nil, ("The name %s is kept for something else. Pick another."):format(name)
      elseif command and #command > COMMAND_BYTES then
        return nil, ("A terminal's command is at most %s. Put it in a script."):format(text.size(COMMAND_BYTES))
      end
      return request(call, "open", { name = name, command = command })
    end,
    run = function(call, name, command)
      local terminal, problem = shells:open({ name = name, command = command, by = call.by, size = call.client.size })
      if terminal then
        local running = command and ": " .. text.brief(command, 200) or "."
        room:notice("info", ("%s opened the terminal %s%s"):format(call.by, name, running))
      end
      return terminal and name, problem
    end,
    reply = enter,
  })
  room.verbs:group("terminals", shells)("name_for", {
    args = { "name: string -- a member's" },
    returns = "name: string -- that their own terminal has, or would have",
    anyone = true,
  })
  verb("open_own", {
    command = "term mine",
    summary = "Go to a terminal of your own, in your own account.",
    direct = true,
    args = { "member: hh.Member" },
    returns = "name?: string",
    hook = "terminal",
    check = function(call)
      local name = shells:name_for(call.by)
      if registry:get(name) then
        return true
      end
      return request(call, "open", { name = name, owner = call.by })
    end,
    run = function(_, member)
      local terminal, problem = shells:own(member)
      return terminal and terminal.name, problem
    end,
    reply = enter,
  })
  verb("close", {
    command = "term close",
    summary = "Close a terminal, and end what runs in it.",
    direct = true,
    args = { NAME, "by?: string" },
    returns = "ok?: boolean -- once what was started in it has ended",
    complete = function()
      return tables.pluck(list(), "name")
    end,
    hook = "terminal",
    check = function(call, name)
      call.notes.judged = get(call, name)
      if not call.notes.judged then
        return nil, ("There is no terminal %s. /term lists them."):format(text.brief(name, 40))
      elseif call.notes.judged.root and not call.member:has("sudo") then
        return nil, "Only a sudoer closes the root shell."
      end
      return request(call, "close", call.notes.judged)
    end,
    run = function(call, name, by)
      local terminal = registry:get(name)
      if not terminal then
        return no_such(name)
      elseif terminal == registry.main then
        return nil, "main stays open"
      elseif call.notes.judged and call.notes.judged.owner ~= terminal.owner then
        return nil, ("%s has become another terminal meanwhile"):format(name)
      end
      shells:shut(terminal, by)
      return true
    end,
    reply = function(call, closed, problem)
      if not closed then
        return nil, ("Cannot close it: %s."):format(problem)
      end
      room:notice("info", ("%s closed the terminal %s."):format(call.by, call.values.name))
    end,
  })
  verb("viewed", {
    args = { CLIENT },
    returns = "name: string|nil -- of the terminal that it shows, if it has ever chosen one",
    anyone = true,
    run = function(_, client)
      local view = views:of(client)
      return view and view.chosen and view.terminal.name or nil
    end,
  })
  verb("watch", {
    summary = "Does what a `watch` frame from this client would.",
    args = { CLIENT, "wanted: { term?: string, follow?: string, overview?: boolean, step?: integer }" },
    returns = OK,
    anyone = true,
    run = function(_, client, wanted)
      local problem = not views:of(client) and NO_SCREEN or room.routes._sbx.watch(client, wanted or {})
      return not problem or nil, problem
    end,
  })
  verb("take", {
    command = "term take",
    summary = "Take the keyboard from someone who is in the middle of a line.",
    direct = true,
    args = { CLIENT },
    returns = OK,
    run = function(_, client)
      local view = views:of(client)
      local problem = not view and NO_SCREEN or view and registry:take(client, view.terminal)
      return not problem or nil, problem
    end,
    reply = function(_, taken, problem)
      return taken, problem and ("You cannot type here: %s."):format(problem)
    end,
  })
  verb("show_all", {
    summary = "Turns every screen to one terminal or, with no name, back to where each was.",
    args = { "name?: string", "by: string" },
    returns = OK,
    run = function(_, name, by)
      if name and not registry:get(name) then
        return no_such(name)
      end
      views:show_all(registry:get(name), by)
      return true
    end,
  })
  verb("hands", {
    returns = "names: string[] -- of those whose hand is up, the first to raise it first",
    anyone = true,
    run = function()
      return tables.join(views.hands)
    end,
  })
  verb("raise", { args = { "name: string -- a member's", "raised: boolean" }, returns = "changed: boolean" })
end
