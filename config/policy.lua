-- Who may do what. Each hook takes one request and returns
--   true              yes
--   false, "reason"   no
--   "ask"             put it to the owner; after a yes the hook runs again, and can still say no
--   { approvals = 2 } the same, but two people must say yes: the owner, or those whom `answer` allows
-- An error, an endless loop or any other answer is a no. /why shows what each hook decided.
--
-- Edit a copy of this file, which `hh init` makes. Saving the copy reloads it in the running room, and
-- a hook that it leaves out keeps its default. A hook's second argument is that default, so
-- `return default(request)` leaves a request to it.
-- The original, in hh's own config/ folder, holds those defaults: hh reads it once, as it starts, and
-- needs every hook in it.

---@type hh.Hooks
local policy = {}

-- Someone has authenticated and wants to come in. Also: address, auth.
function policy.join()
  return true
end

-- Someone typed a slash command. Also: name, args, text, and `privileged`, which is true for commands
-- that change the sandbox or the agents, or touch the host. Rights and scripts have their own hooks.
function policy.command(request)
  if request.privileged and not request.actor.owner then
    return false, ("only the owner, %s, may do that"):format(request.room.owner)
  end
  return true
end

-- Someone gives a right, or takes it from another. Also: target, to, right, revoke.
function policy.grant(request)
  return request.actor.owner, ("only the owner, %s, may change rights"):format(request.room.owner)
end

-- The actor is about to get a right, by whatever path: /grant, /sudo, /drive, the room file or a plugin.
-- A rule on who may hold one goes here. It cannot "ask". Also: right, by.
function policy.hold()
  return true
end

-- May the actor answer a question in the owner's place? Secrets never come here, and a question about
-- the host always needs the owner's yes. It cannot "ask". Also: question, hook, asker.
function policy.answer(request)
  return request.actor.owner
end

-- A watcher wants the keyboard.
function policy.drive()
  return "ask"
end

-- Someone would "open", "view", "type" in or "close" a terminal. The middle two cannot "ask".
-- Also: action, and terminal, with its name, its owner if it is someone's own, any command, and
-- `showing` while all screens are turned to it. "exec" is a driver's work over ssh, such as an
-- editor's. Its terminal is named "ssh", and has the command, or the port that a tunnel leads to.
function policy.terminal(request)
  local actor, owner = request.actor, request.terminal.owner
  if request.action == "view" or actor.owner then
    return true
  elseif owner and owner ~= actor.name then
    return false, ("that terminal is %s's own"):format(owner)
  elseif owner and actor.own then
    return true
  end
  return actor.driver, "you do not have drive. /drive asks for it"
end

-- Someone gives a task to a granted agent. A no turns the task into advice. Also: agent, text, steer.
-- Watchers must ask, or they would gain the agent's rights.
function policy.task(request)
  return request.actor.driver or "ask"
end

-- The same for a try or a plan, which runs in a fork. Until you change this hook, `task` answers in its place.
function policy.try(request)
  return request.actor.driver or "ask"
end

-- Someone takes a try's changes into the workspace. A yes holds for that exact diff. Also: task, agent,
-- paths, `marks` if conflict marks come too, and check = { code, output } if the room has a sandbox.check.
function policy.merge(request)
  return request.actor.driver, "merging is for drivers. /drive asks for that"
end

-- An agent is about to call its model, for a question or a task. Also: agent, model, budget, and what that agent
-- has used so far: tokens = { task, room }, and if its model has a price, cost = { task, room } in dollars.
function policy.model(request)
  if request.budget and request.tokens.room >= request.budget then
    local used = ("%d tokens%s"):format(
      request.tokens.room,
      request.cost and (" ($%.2f)"):format(request.cost.room) or ""
    )
    return false, ("%s has used %s, and its budget is %d"):format(request.agent, used, request.budget)
  end
  return true
end

-- An agent is about to use a tool, for the actor's task. Also: agent, tool, kind ("execute", "edit", "read",
-- "fetch" or "other"), command, paths, arguments, and `ask`, which is true under /grant AGENT ask.
-- This is a guard rail. The wall is the sandbox.
function policy.tool(request)
  return request.ask and "ask" or true
end

-- The sandbox wants to connect out. Also: host, port, listed; and for one of sandbox.apis: api, method, path.
function policy.egress(request)
  return request.listed, "it is not on the allowlist"
end

-- Someone approves a script for agents to run. Also: name, source.
function policy.script(request)
  return request.actor.owner, ("only the owner, %s, may approve scripts"):format(request.room.owner)
end

return policy
