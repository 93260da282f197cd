-- The agent's tool for servers. One runs in a terminal that everyone can view, outlives the task that
-- started it, and ends with the agent's grant.
local approvals = require("hh.agent.approvals")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local COMMAND_BYTES, OUTPUT_BYTES = 4096, 8000
local ANSWER_SECONDS = 540 -- Goose gives up on a call after 600, and the server would start behind its back
local FIRST_SECONDS, QUIET_SECONDS = 3, 0.5 -- for a new server's first words, and then for more

---@param terminal hh.Terminal
---@return string
local function report(terminal)
  local state = terminal.exit_code and ("has ended with code %d"):format(terminal.exit_code) or "is running"
  local screen = text.shorten(text.trim(terminal.screen:text()), OUTPUT_BYTES)
  return ("%s %s. Its terminal shows:\n%s"):format(terminal.name, state, screen ~= "" and screen or "[nothing yet]")
end

---Waits until a new server has printed something and then paused, or has ended.
---@param terminals hh.Terminals
---@param terminal hh.Terminal
local function await_words(terminals, terminal)
  local function wait()
    return terminals.events:wait("output", function(changed)
      return changed == terminal
    end)
  end
  fiber.timeout(FIRST_SECONDS, function()
    while not terminal.exit_code do
      local printed = fiber.timeout(terminal.outputs > 0 and QUIET_SECONDS or nil, wait)
      if not printed then
        return
      end
    end
  end)
end

---@param task hh.Task
---@param name string
---@param command string
---@return boolean allowed
---@return string? reason
local function judge(task, name, command)
  local request = { action = "open", terminal = { name = name, owner = task.agent, command = command } }
  local question = ("Let %s open the terminal %s?"):format(task.agent, name)
  local allowed, reason = task.room:decide("terminal", task.member, request, function(options)
    return task:ask(question, tables.merge(options, { patient = false, timeout = ANSWER_SECONDS }))
  end)
  return allowed, reason
end

---@param shells hh.Shells
---@param terminals hh.Terminals
---@return hh.Tool
return function(shells, terminals)
  ---@param task hh.Task
  ---@param name string
  ---@param command string
  ---@return string? output
  ---@return string? problem
  local function start(task, name, command)
    local room, agent = task.room, task.agent
    local allowed, reason = judge(task, name, command)
    if not allowed then
      return nil, "refused: " .. tostring(reason)
    end
    local shown = shells.name_in(task.sandbox, name)
    local before = terminals:get(shown)
    if before and before.owner == agent then
      shells:shut(before, agent)
    end
    local terminal, problem = shells:serve(task.member, shown, command, task.sandbox)
    if not terminal then
      return nil, problem
    end
    room:notice(
      "info",
      ("%s started a server, which /term %s shows: %s"):format(agent, shown, text.brief(command, 200))
    )
    await_words(terminals, terminal)
    return report(terminal)
  end

  return {
    name = approvals.SERVER_TOOL,
    is_shell = true,
    description = "Run a server, or another command that must keep running after your task, in a terminal that "
      .. "everyone can view. All else that you start is killed when your task ends. It runs in the workspace, as "
      .. "another user, who cannot read your home. With `command` it starts, or restarts; with only `name` it "
      .. "gives the latest output; with `stop` it ends.",
    schema = {
      type = "object",
      properties = { name = { type = "string" }, command = { type = "string" }, stop = { type = "boolean" } },
      required = { "name" },
    },
    call = function(task, arguments)
      local name, command = arguments.name, arguments.command or ""
      if type(name) ~= "string" or not text.is_label(name, 32) then
        return nil, '"name" must be up to 32 letters, digits, hyphens or underscores'
      elseif name == "root" or task.room.members[name] then
        return nil, ("the name %s is kept for something else; pick another"):format(name)
      elseif type(command) ~= "string" or #command > COMMAND_BYTES or command:find("\0", 1, true) then
        return nil, ('"command" must be a shell line of at most %s'):format(text.size(COMMAND_BYTES))
      elseif command ~= "" and arguments.stop ~= true then
        return start(task, name, command)
      end
      local terminal = terminals:get(shells.name_in(task.sandbox, name))
      if not (terminal and terminal.command) or terminals.access:refusal(task.member, "view", terminal) then
        return nil, ("there is no server %s; give a command to start one"):format(name)
      elseif arguments.stop ~= true then
        return report(terminal)
      elseif terminal.owner ~= task.agent then
        return nil, ("%s is not yours to stop"):format(name)
      end
      shells:shut(terminal, task.agent)
      return name .. " has stopped."
    end,
  }
end
