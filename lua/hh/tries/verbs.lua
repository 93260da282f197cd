-- `room:try`, `room:merge`, `room:drop` and `room.tries`, and the verbs of plans.
local Workspace = require("hh.workspace")
local await = require("hh.agent.await")
local merge = require("hh.tries.merge")
local text = require("hh.util.text")
local words = require("hh.tries.words")

local FROM, ID = "from: hh.Member", "task: task"

---Opens a shell in a try's fork, which stays awake for as long as that is open.
---@param house hh.House
---@param call hh.VerbCall
---@param try hh.Try
---@param name string
---@return string? problem
local function open_shell(house, call, try, name)
  if house.terminals:get(name) then
    return nil
  end
  local hold <close>, problem = house.forks:visit(try.id)
  if not hold then
    return problem
  end
  local terminal, cause =
    house.shells:open({ name = name, sandbox = hold.sandbox, by = call.by, size = call.client.size })
  if terminal then
    hold.sandbox.scope:start(function()
      local _ <close> = try.fork:hold()
      Workspace.of(hold.sandbox):start_history() -- so that /diff has these edits while the fork sleeps
      house.room.events:wait("terminal", function(event)
        return event.action == "close" and event.name == name
      end)
      try.notes.checked = nil -- what the check needs may have changed outside the diff too
      try:measure(hold.sandbox)
      try:changed()
    end)
  end
  return cause
end

---@param house hh.House
local function in_fork_verbs(house)
  local tries, verb = house.tries, house.room.verbs:group("tries")

  ---@param fn fun(sandbox: hh.Sandbox, ...): ...any
  ---@return fun(call: hh.VerbCall, id: integer, ...): ...any
  local function in_fork(fn)
    return function(call, id, ...)
      local try, problem = tries:find(call.member, id)
      if not (try and try.fork.kept) then
        return nil, problem or "It has no fork yet."
      end
      local hold <close>, cause = try.fork:hold()
      if not hold then
        return nil, cause
      end
      try.notes.checked = nil
      return fn(hold.sandbox, ...)
    end
  end

  verb("exec", {
    summary = "As `room.sandbox:exec`, in a try's fork.",
    args = { ID, "argv: string[]", "given?: hh.ExecOptions" },
    options = { "user", "member", "env", "cwd", "stdin", "timeout", "limit", "on_stdout", "on_stderr", "plain" },
    returns = "result?: hh.RunResult",
    run = in_fork(function(sandbox, argv, given)
      return sandbox:exec(argv, given)
    end),
  })
  verb("push", {
    summary = "Copies a file or folder of the host's into a try's fork.",
    args = { ID, "from: string -- an absolute path", "to?: string" },
    returns = "ok?: boolean",
    run = in_fork(function(sandbox, from, to)
      local pushed, problem = Workspace.of(sandbox):push(from, to)
      return pushed and true, not pushed and problem or nil
    end),
  })
  verb("shell", {
    command = "term in",
    summary = "Open a shared shell in a try's fork.",
    args = { ID },
    returns = "name?: string -- the terminal's",
    hook = "terminal",
    check = function(call, id)
      local try, problem = tries:find(call.member, id)
      if not try then
        return nil, problem
      end
      call.notes.try, call.notes.name = try, "try@" .. try.id
      local question = ("Let %s open a shell in try %d?"):format(call.by, try.id)
      return { action = "open", terminal = { name = call.notes.name } }, question, "You cannot open a shell there"
    end,
    run = function(call, id)
      local problem = open_shell(house, call, call.notes.try, call.notes.name)
      return not problem and call.notes.name or nil,
        problem and ("Cannot open a shell in try %d: %s."):format(id, problem)
    end,
    reply = function(call, name, problem)
      call.result.term = name
      if name and call.room.terminals:viewed(call.client) then
        call.room.terminals:watch(call.client, { term = name })
      end
      return name and true, problem
    end,
  })
end

---@param house hh.House
return function(house)
  local room, tries = house.room, house.tries
  local top, verb = room.verbs:group(), room.verbs:group("tries", tries)
  local agents_verb = room.verbs:group("agents", house.plans)

  top("try", {
    summary = "As `task`, in a new fork. The result also has `try` and `check`, and its `timeout` starts once it has the fork.",
    args = { "agent: string", "words: text", "given?: { timeout?: number }" },
    returns = "result: hh.TaskResult",
    otherwise = await.FAILED,
    line = function(agent, task)
      return ("/try %s !%s"):format(agent, task)
    end,
    run = function(call, agent, task, given)
      if not task:find("%S") then
        return nil, "There are no words to give " .. agent .. "."
      end
      local ids, problem = tries:start(call.member, { agent }, 1, text.trim(task))
      local first = ids and tries.agents:tasks({ id = ids[1] })[1]
      return first and await.result(call, first, given.timeout), problem
    end,
  })
  top("merge", {
    command = "merge",
    summary = "Take a try's changes into the workspace, or only some paths. With `marks`, conflicts come too, marked.",
    args = { ID, "paths?: string[]", "given?: { marks?: boolean }" },
    flags = { marks = "marks" },
    returns = "result?: hh.MergeResult",
    run = function(call, id, paths, given)
      return merge(tries, call.member, id, { paths = paths, marks = given.marks })
    end,
    reply = function(call, result, problem)
      for _, field in ipairs({ "task", "merged", "files", "conflicts", "left", "branch" }) do
        call.result[field] = result and result[field]
      end
      return result and result.merged or nil, problem or not result.merged and "Nothing was merged." or nil
    end,
  })
  top("drop", {
    summary = "Deletes a try, with its fork.",
    args = { ID },
    returns = "ok?: boolean",
    line = function(id)
      return "/drop " .. id
    end,
    run = function(call, id)
      return tries:drop(call.member, id)
    end,
  })
  verb("start", {
    summary = "Starts a try for each agent, `count` times, and returns at once.",
    args = { FROM, "agents: string[]", "count: integer", "words: text" },
    returns = "ids?: integer[]",
  })
  verb("follow_up", {
    summary = "Gives a try more to do, and returns at once. With no words, its agent brings it up to date.",
    args = { FROM, ID, "words?: text" },
    returns = "id?: integer -- the new task's",
  })
  verb("move", {
    summary = "Makes a try of a task that is waiting.",
    args = { FROM, ID },
    returns = "ids?: integer[]",
  })
  verb("drop", {
    args = { FROM .. " -- who must have drive", ID },
    returns = "ok?: boolean",
  })
  verb("list", {
    args = { "member: hh.Member" },
    returns = "tries: hh.TryFacts[] -- those that the member may see, oldest first",
    anyone = true,
  })
  verb("table", {
    args = { "member: hh.Member" },
    returns = "table: string|nil -- the same, for a person",
    anyone = true,
    run = function(_, member)
      local all = tries:list(member)
      return all[1] and words.table(all) .. "\n" .. words.next_steps(all)
    end,
  })
  in_fork_verbs(house)

  agents_verb("plan", {
    summary = "Has an agent read and propose, and returns at once.",
    args = { FROM, "agent: string", "words: text" },
    returns = "id?: integer",
  })
  agents_verb("go", {
    summary = "Gives an agent its latest plan as a task, and returns at once.",
    args = { FROM, "agent: string" },
    returns = "id?: integer",
  })
end
