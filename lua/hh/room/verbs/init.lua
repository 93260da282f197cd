-- `room`: the verbs of the room itself. A script's seat has its own `say`, `ask`, `command`, `decide` and `wait`.
local Commands = require("hh.room.commands")
local Policy = require("hh.room.policy")
local events = require("hh.room.events")
local options = require("hh.util.options")
local tables = require("hh.util.tables")

local NOTICE = { "level: hh.Level", "message: string" }

---@param house hh.House
return function(house)
  local room = house.room
  local verb, commands = room.verbs:group(nil, room), room.verbs:group("commands", room.commands)

  verb("notice", { summary = "Tells everyone.", args = NOTICE })
  verb("tell_owner", { args = NOTICE })
  verb("say", { summary = "Posts a message in chat, under any name.", args = { "from: string", "message: string" } })
  verb("ask", {
    summary = "Asks the owner and waits. No answer in time is a no.",
    args = { "question: string", "given?: hh.AskOptions" },
    options = { "secret", "host", "client", "screens", "timeout", "choices", "diff", "hook", "asker", "approvals" },
    returns = { "answer: boolean|string -- true, or a secret's text", "reason?: string", "answered?: hh.Answered" },
  })
  verb("command", {
    summary = "Runs a slash command, and waits until it has finished.",
    args = { "line: string", "call?: hh.Call -- runs it as whoever made this call, and not as the owner" },
    returns = "reply?: string",
    run = function(_, line, call)
      return room:command(line, call and call.client)
    end,
  })
  verb("decide", {
    summary = 'Puts a request to the policy. It waits only if the hook says "ask".',
    args = {
      "hook: string",
      "member?: hh.Member -- the actor",
      "fields: table -- what the hook also gets",
      "question?: string|hh.Asking -- for the owner; a function does the asking itself",
    },
    returns = { "allowed: boolean", "reason?: string", "decision: hh.Decision" },
  })
  verb("verdict", {
    summary = "What the policy would say. Nobody is asked, and nothing is done. On a seat it is also called `decide`.",
    args = { "hook: string", "fields?: table -- the request's own; `actor` is a member's name" },
    returns = { "verdict: hh.Verdict", "reason?: string" },
    run = function(_, hook, fields)
      local name = fields and fields.actor
      if not tables.find(Policy.HOOKS, hook) then
        error(
          ("%sthere is no hook %q; the hooks are %s"):format(options.caller(), hook, table.concat(Policy.HOOKS, ", ")),
          0
        )
      elseif name and not room.members[name] then
        error(("%snobody here is called %s; seat them with room:join"):format(options.caller(), name), 0)
      end
      local _, _, decision = room:decide(hook, room.members[name], fields or {}, function()
        return false
      end)
      return decision.approvals and { approvals = decision.approvals } or decision.verdict, decision.reason
    end,
  })
  verb("decisions", {
    returns = "latest: hh.Decision[] -- the policy's, oldest first",
    run = function()
      return tables.join(room.policy.decisions)
    end,
  })
  verb("wait", {
    summary = "Waits for the next such event that `accept` likes.",
    args = { "event: string", "accept?: fun(event: table): any" },
    returns = "event: table",
    run = function(_, event, accept)
      events.check(event, events.FOR_PLUGINS)
      return room.events:wait(event, accept)
    end,
  })
  verb("reload", {
    command = "reload",
    summary = "Load your policy, plugins, modules and tools again. Saving a Lua file loads it too.",
    privileged = true,
    direct = true,
    returns = { "news: string[]", "problems: string[]" },
    run = function()
      local news, problems = house.loader:load(true)
      local more_news, more_problems = room.tools:reload()
      return tables.join(news, more_news), tables.join(problems, more_problems)
    end,
    reply = function(_, news, problems)
      if problems[1] then
        return nil, table.concat(problems, "\n") .. "\nThe old version stays in force."
      end
      return news[1] and table.concat(news, "\n") or "There is no policy, plugin or module of yours to reload."
    end,
  })

  commands("list", {
    returns = "commands: { name: string, synopsis: string, summary?: string }[] -- by name",
    anyone = true,
    run = function()
      return tables.map(room.commands:list(), function(command)
        return { name = command.name, synopsis = Commands.synopsis(command), summary = command.summary }
      end)
    end,
  })
  commands("essential", {
    returns = "names: string[] -- of those that help shows first",
    anyone = true,
    run = function()
      return tables.pluck(room.commands:essential(), "name")
    end,
  })
  commands("subcommands", { args = { "name: string -- a first word" }, returns = "words: string[]", anyone = true })
end
