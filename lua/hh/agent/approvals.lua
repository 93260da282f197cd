-- Judges an agent's tool calls before they run: by the policy's `tool` hook, and then perhaps by a person.
-- For the agent's own tools it is a guard rail, since its program reports those calls. The gate's tools all come here.
local edits = require("hh.agent.report.edits")
local frame = require("hh.core.frame")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local KINDS = { "execute", "edit", "read", "fetch", "other" }
local ANSWER_SECONDS = 15 * 60
local SHOWN_BYTES = 256 * 1024 -- nobody is asked about what they cannot be shown
local TOO_LONG = ("it is too long to show for approval; keep each call under %s"):format(text.size(SHOWN_BYTES))
local READ_SECONDS, CONTEXT_LINES, MOST_PATHS = 5, 3, 256
local MOST_TICKETS = 256
local REST_OF_TASK = { key = "t", label = "yes, for the rest of this task" }

---A call, as a harness describes it to `work.permit`.
---@class hh.ToolCall
---@field id? string
---@field tool? string the agent's own name for it
---@field kind? "execute"|"edit"|"read"|"fetch"|"other"
---@field command? string
---@field folder? string where the command runs, if the call chooses that
---@field paths? string[] absolute, or relative to the workspace
---@field arguments? table
---@field before? string the text that an edit replaces; without it, the whole file's
---@field after? string
---@field served? boolean it is to a tool of hh's, at the gate
---@field too_long? boolean to be judged, so only its tool is known
---@field ambiguous? boolean
---@field changes? { path: string, before?: string, after: string }[] in place of those two, for an edit in several places
---@field adapts? boolean an edit whose tool gives the new text the file's line endings
---@field again? boolean it has had a yes, and more is known of it now. The policy is asked again, but no person.

local approvals = {}

approvals.SERVER_TOOL = "run_server"

---@param path string
---@param task hh.Task
---@return string without `.`, `..` or `~`; links are not followed
local function absolute(path, task)
  if (path .. "/"):find("^~/") then
    path = task.conversation.account.home .. path:sub(2)
  elseif path:sub(1, 1) ~= "/" then
    path = task.sandbox.workspace .. "/" .. path
  end
  return "/" .. table.concat(paths.names(path), "/")
end

---@param room hh.Room
---@param agent string
---@return boolean whether it has drive by `/grant AGENT ask`
local function is_asking(room, agent)
  local grant = room.acl:grant_of(agent, "drive")
  return grant ~= nil and grant.ask == true
end

---@param task hh.Task
---@return boolean whether it is a plan that has no fork to throw away
local function plans_in_place(task)
  return task.is_plan == true and not task.bridge.site
end

---An agent may have a tool of its own with the same name. Such a call has a command or paths, and is judged by those.
---@param task hh.Task
---@param call table
---@return hh.Tool? tool of the gate's, if the call is to one
local function served(task, call)
  local is_own = not call.served and (call.command or tables.at(call, "paths", 1))
  return not is_own and task.conversation.toolbox:find(call.tool) or nil
end

---@param task hh.Task
---@param call table as the harness gave it
---@return table what the hook gets
local function request_for(task, call)
  local named = tables.map(tables.typed(call, "table", "paths") or {}, function(path)
    return type(path) == "string" and absolute(path, task) or nil
  end)
  local request = {
    agent = task.agent,
    tool = text.brief(tostring(call.tool), 80),
    kind = tables.find(KINDS, call.kind) and call.kind or "other",
    command = tables.typed(call, "string", "command"),
    paths = named,
    arguments = tables.typed(call, "table", "arguments") or {},
    ask = is_asking(task.room, task.agent),
  }
  local tool = served(task, call)
  if tool then -- hh knows these better than the agent does
    request.command = tool.is_shell and tables.typed(call, "string", "arguments", "command") or nil
    request.kind, request.server, request.paths = request.command and "execute" or tool.kind or "other", tool.server, {}
  end
  return request
end

---@param task hh.Task
---@param path string
---@param change { before?: string, after: string }
---@return string name the path, on one line
---@return string diff
---@return boolean exists
local function diff_of(task, path, change)
  local reading = { member = task.agent, limit = SHOWN_BYTES, timeout = READ_SECONDS }
  local before = tables.typed(change, "string", "before") or task.sandbox:read(path, reading)
  before = before and frame.decode(frame.encode(before)) -- as valid UTF-8
  local name, lines = path:gsub("\n", "\r"), edits.lines(before or "", change.after, CONTEXT_LINES)
  return name, ("--- %s\n+++ %s\n@@\n%s"):format(name, name, lines), before ~= nil
end

---@param task hh.Task
---@param request table
---@param call table
---@return string question
---@return string? diff
local function describe(task, request, call)
  local path, after = request.paths[1], tables.typed(call, "string", "after")
  if request.command and request.tool == approvals.SERVER_TOOL then
    return ("Let %s run this as a server, for as long as it has drive?\n%s"):format(task.agent, request.command)
  elseif request.command then
    local folder = tables.typed(call, "string", "folder")
    folder = folder and absolute(folder, task)
    local where = folder and folder ~= task.sandbox.workspace and " in " .. folder:gsub("\n", "\r") or ""
    return ("Let %s run this%s?\n%s"):format(task.agent, where, request.command)
  elseif tables.typed(call, "table", "changes") then
    local diffs = tables.map(call.changes, function(change)
      return (select(2, diff_of(task, absolute(change.path, task), change)))
    end)
    return ("Let %s edit %s?"):format(task.agent, text.count(#request.paths, "file")), table.concat(diffs, "\n")
  elseif not (path and after) then
    local _, arguments = pcall(frame.encode, request.arguments)
    return ("Let %s use %s?\n%s"):format(task.agent, request.tool, next(request.arguments) and arguments or "")
  end
  local name, diff, exists = diff_of(task, path, call)
  return ("Let %s %s %s?"):format(task.agent, exists and "edit" or "write", name), diff
end

---Asks a person, unless an earlier yes stands. A moderator's stands only where they could answer now, and
---nobody's stands for several people's.
---@param task hh.Task
---@param request table
---@param call table
---@param options hh.AskOptions
---@param given? hh.Decision a yes to this call, for another of the task's givers
---@return boolean yes
---@return string? reason
---@return hh.Answered? answered
local function ask(task, request, call, options, given)
  local is_joint = (options.approvals or 1) > 1
  local earlier = not is_joint and (given and task.room.members[given.by] or task.trusted)
  if is_joint and given and #given.approvers >= options.approvals then
    return true, nil, { by = given.by, approvers = given.approvers }
  elseif earlier and earlier.owner then
    return true, nil, { by = earlier.name, approvers = { earlier.name } }
  end
  local words, diff = describe(task, request, call)
  local question = text.visible(text.trim(words))
  if earlier and task.room:may_answer(earlier, question, options) then
    return true, nil, { by = earlier.name, approvers = { earlier.name } }
  elseif #words + #(diff or "") > SHOWN_BYTES then
    return false, TOO_LONG
  end
  local more = { timeout = ANSWER_SECONDS, diff = diff and text.visible(diff) }
  more.choices = not is_joint and { REST_OF_TASK } or nil
  local yes, reason, answer = task:ask(question, tables.merge(options, more))
  if yes and answer and answer.choice == REST_OF_TASK.key then
    task.trusted = task.room.members[answer.by]
  end
  if answer then
    local subject = text.brief(request.command or request.tool .. " " .. (request.paths[1] or ""), 200)
    local verb, scope = yes and "allowed" or "refused", yes and answer.choice and ", and the rest of this task" or ""
    local who = table.concat(answer.approvers or { answer.by }, " and ")
    task.room:notice("info", ("%s %s %s's call%s: %s"):format(who, verb, task.agent, scope, subject))
  end
  return yes == true, reason, answer
end

---Whether there is more to a call than the default yes.
---@param task hh.Task
---@return boolean
function approvals.needed(task)
  return is_asking(task.room, task.agent) or plans_in_place(task) or task.room.policy.edited.tool == true
end

---Whoever steers a task answers for its later calls too, or they would gain the rights of the one who gave it.
---@param task hh.Task
---@param member hh.Member
function approvals.join(task, member)
  if not tables.find(task.givers, member) then
    table.insert(task.givers, member)
    if not member.owner then
      task.trusted = nil
    end
  end
end

---Waits if a person has to be asked.
---@param task hh.Task
---@param call table as the harness gave it
---@return boolean yes
---@return string? reason for a no
---@return boolean? asked a person said yes
function approvals.judge(task, call)
  task.yeses = task.yeses or {}
  if served(task, call) then -- the yes is a ticket for these arguments, so no diff of the agent's may hide them
    call = tables.merge(call)
    call.changes, call.folder = nil, nil
  end
  local request, given = request_for(task, call), call.again and task.yeses[call.id] or nil
  local asked = given ~= nil
  if #request.paths > MOST_PATHS then
    return false, ("a call may name %d paths"):format(MOST_PATHS)
  elseif call.too_long and approvals.needed(task) then
    return false, TOO_LONG
  end
  for _, giver in ipairs(task.givers) do
    local yes, reason, decision = task.room:decide("tool", giver, request, function(options)
      return ask(task, request, call, options, given)
    end)
    if decision.verdict == false then
      task.room:notice("info", ("The policy refused %s's call: %s."):format(task.agent, reason))
    end
    if not yes then
      return false, reason
    end
    asked = asked or decision.answer == true
    given = decision.approvers and decision or given
  end
  local outlasts_plan = plans_in_place(task) or task.is_plan and tables.at(served(task, call), "is_outside")
  if outlasts_plan and request.kind ~= "read" and not asked then -- whatever the policy lets through
    local yes, reason, answered = ask(task, request, call, { hook = "tool", asker = task.from.name })
    if not yes then
      return false, reason
    end
    asked, given = true, answered --[[@as hh.Decision]]
  end
  task.yeses[call.id or ""] = given
  return true, nil, asked
end

---Remembers a harness's yes to one of the gate's tools, so that the hook sees the call once, and a person too.
---@param task hh.Task
---@param call hh.ToolCall
function approvals.give_ticket(task, call)
  if served(task, call) and not call.too_long then
    task.tickets = task.tickets or {}
    tables.keep(task.tickets, { tool = call.tool, arguments = call.arguments or {} }, MOST_TICKETS)
  end
end

---@param task hh.Task
---@param call hh.ToolCall as it reaches the gate
---@return boolean whether just that call has had its yes, which is good for once
function approvals.redeem(task, call)
  for index, ticket in ipairs(task.tickets or {}) do
    if ticket.tool == call.tool and tables.same(ticket.arguments, call.arguments) then
      table.remove(task.tickets, index)
      return true
    end
  end
  return false
end

return approvals
