-- Carries out a task: with its harness if it may act, and otherwise by having the model advise.
local Client = require("hh.room.client")
local Report = require("hh.agent.report")
local approvals = require("hh.agent.approvals")
local attachments = require("hh.agent.attachments")
local failures = require("hh.model.failures")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local model = require("hh.model")
local modules = require("hh.modules")
local new_place = require("hh.agent.place")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local throttle = require("hh.core.throttle")

local STATUSES = { "ok", "advised", "failed", "max_turns", "unusable" }
local CALL_FIELDS =
  { "tool", "kind", "command", "folder", "paths", "arguments", "before", "after", "changes", "served" }
local CALL_BYTES, PERMITS_AT_ONCE = 768 * 1024, 64
local NO_SHELL = "The %s harness types into the room's shared shell, so it cannot work in a fork. Use another harness."
local QUESTION_BYTES = 400 -- of an answer's end, where choices may follow the question

---What a file in harness/ returns.
---@class hh.Harness
---@field run fun(work: hh.Work): "ok"|"advised"|"failed"|"max_turns"|"unusable", string "unusable" falls back to `simple`
---@field needs? hh.Program[] what must be installed in the sandbox
---@field asks? boolean it puts every call to `work.permit`. One that does not is refused where calls must be judged.
---@field commands? fun(conversation: any): { name: string, description?: string }[] those that Tab offers
---@field takes_images? boolean it passes `work.attachments` on. Otherwise the user is told that their image is left out.
---@field alias? string a name by which its program may call the model; the gate puts the real one back
---@field open? fun(place: hh.Place): any, string?, string? starts a process that outlives tasks; or nil, a status and a text
---@field session? fun(conversation: any): string?, boolean? an id for a later `open`; whether it is `place.session`, resumed
---@field session_files? string[] in the agent's home: all that its program writes of a conversation
---@field own_processes? string[] patterns of commands that its program needs. If a task's end kills one, the next resumes.
---@field stale? fun(conversation: any): string? why what `open` gave cannot serve the next task

---What a harness is given for one task.
---@class hh.Work: hh.Place
---@field text string the task as it was typed
---@field prompt string the same for a model, after a summary of earlier tasks if it does not remember them
---@field attachments hh.Image[] that go with the prompt, if the harness has `takes_images`
---@field conversation? any what the harness's `open` gave
---@field report hh.Report
---@field model { calls: integer, problem?: string, no_tools?: boolean } what the gate saw of the latest model call
---@field chat fun(system: string, user: string): string?, string? a reply and what cut it short; or nil and a problem
---@field type fun(bytes: string) into the shared shell
---@field peek fun(): { text: string, alternate: boolean, busy: boolean, root: boolean } the shared shell's screen
---@field confirm fun(question: string): boolean, string? asks the owner
---@field permit fun(call: hh.ToolCall): boolean?, string?, boolean? may it run; why not; whether a person said so
---@field hold fun(judge: hh.Hold) from now on the model gate keeps each of the model's calls until `judge` has had it
---@field on_steer fun(handler: fun(words: string)) takes `/ai steer`; the handler must not wait

local harnesses = {}

---One exchange with the model, without tools.
---@param task hh.Task
---@param prompt { system: string, user: string, purpose: string, text: string }
---@param report hh.Report gets the reply as it streams
---@return string? reply
---@return string? problem or what ended the reply early
local function chat(task, prompt, report)
  local problem, stopped_by = model.chat(task.profile, prompt, task.meter, report)
  if problem or report:answer() == "" then
    return nil, problem or failures.EMPTY_REPLY
  end
  return throttle.clean(report:answer()), stopped_by
end

---Judges a call, and after a yes has the room do its work before that runs.
---@param task hh.Task
---@param call hh.ToolCall
---@return boolean yes
---@return string? reason
---@return boolean? asked
local function admit(task, call)
  task.announcer.progress:mark(call.id, "asking")
  local yes, reason, asked = approvals.judge(task, call)
  if yes then
    task.announcer.progress:mark(call.id, "running")
  end
  if yes and not call.again then
    approvals.give_ticket(task, call)
    attachments.check_read(task, call)
    task.around:before_call(call)
  end
  return yes, reason, asked
end

---@param task hh.Task
---@return fun(call: hh.ToolCall): boolean?, string?, boolean? permit gives nil once the task has stopped
local function permit_for(task)
  local waiting = 0
  return function(call)
    if waiting >= PERMITS_AT_ONCE then
      return false, "too many calls are waiting"
    end
    local known = tables.pick(call, CALL_FIELDS)
    local encodable, encoded = pcall(frame.encode, known)
    known = encodable and not call.too_long and #encoded <= CALL_BYTES and known
      or { tool = call.tool, too_long = true }
    known.id, known.again = call.id and Report.call_id(call.id), call.again
    waiting = waiting + 1
    local _ <close> = fiber.defer(function()
      waiting = waiting - 1
    end)
    local judging <close> = task.scope:spawn(admit, task, known)
    local yes, reason, asked = judging:join()
    if task.result then
      return nil, "the task has ended"
    end
    return yes, reason, asked
  end
end

---@param task hh.Task
---@return hh.Work
local function work_for(task)
  local conversation = task.conversation
  -- A task's end kills all that it started. But where a program is kept, chat is told of what the kill finds.
  local place = new_place(conversation, not conversation.state and task.sandbox.scope or nil)
  return tables.merge(place, {
    text = task.text,
    prompt = task.bridge.memory:prompt(task.text, conversation.remembers),
    conversation = conversation.state,
    report = task.report,
    model = task.model,
    permit = permit_for(task),
    chat = function(system, user)
      return chat(task, { system = system, user = user, purpose = "simple", text = task.text }, task.report:aside())
    end,
    type = function(bytes)
      if task.bridge.site then
        return task:stop("failed", NO_SHELL:format(task.bridge:harness_name()))
      end
      task.bridge.client:send({ _sbx = "input", b64 = sys.base64(bytes) })
    end,
    peek = function()
      local screen
      Client.new(task.member, function(answer)
        screen = answer
      end):send({ _sbx = "peek" })
      return screen
    end,
    confirm = function(question)
      local yes, reason = task:ask(("%s asks: %s"):format(task.agent, question))
      return yes, not yes and reason or nil
    end,
    hold = function(judge)
      task.hold = judge
    end,
    on_steer = function(handler)
      function task.steer(words)
        handler(words)
      end
    end,
  })
end

---@param task hh.Task
---@param harness? hh.Harness the task's, by default
---@return string? problem if its calls must be judged, and would not be
function harnesses.cannot_ask(task, harness)
  if (harness or task.conversation.harness).asks or not approvals.needed(task) then
    return nil
  elseif not task.profile then
    return "its calls must be judged here, and an outside program cannot ask before a call"
  end
  local others = tables.filter(modules.names("harness"), function(name)
    return (modules.find("harness", name) or {}).asks
  end)
  local words = "its calls must be judged here, and the %s harness does not ask before a call%s"
  local cure = others[1] and ". Start the agent with one that does: " .. table.concat(others, ", ") or ""
  return words:format(task.bridge:harness_name(), cure)
end

---Gives up on the agent's own harness until the next sandbox.
---@param task hh.Task
---@param why string
---@return string? problem if the agent has nothing to fall back to
function harnesses.fall_back(task, why)
  if task.bridge:harness_name() == "simple" or task.bridge.site then
    return why
  elseif task.profile.tools == "approved" then
    return why .. " This agent has only approved tools, so it does not fall back to the shell."
  end
  task.bridge.unusable = true
  task.report:note(why .. " Falling back to the simple harness, which types into the shared shell.")
end

---A harness may be the user's own, so its answer is checked.
---@param task hh.Task
---@param harness hh.Harness
---@param work hh.Work
---@return hh.TaskStatus
---@return string text
local function run(task, harness, work)
  local status, words = harness.run(work) ---@type any, any
  if not tables.find(STATUSES, status) or type(words) ~= "string" then
    local rule = "The %s harness must return a status (%s) and a text. Mend its run function."
    return "failed", rule:format(task.bridge:harness_name(), table.concat(STATUSES, ", "))
  elseif status ~= "unusable" then
    return status, words
  end
  local simple, problem = nil, harnesses.fall_back(task, words)
  if not problem then
    simple, problem = task.bridge:harness()
  end
  local unfit = simple and harnesses.cannot_ask(task, simple)
  if not simple or unfit then
    return "failed", problem or ("It cannot run: %s."):format(unfit)
  end
  return run(task, simple, work)
end

---@param answer string
---@return boolean
local function ends_on_question(answer)
  local ending = answer:sub(-QUESTION_BYTES) .. "\n"
  return (ending:find("%w[%p]*%?[*_]*%s") or ending:find("？")) ~= nil
end

---A command that a harness runs on its own account changes files for its task too, so it gets a call's checkpoints.
---@param task hh.Task
---@param exec function
---@return function
local function as_call(task, exec)
  return function(...)
    local call = { tool = "exec", kind = "execute", arguments = {} }
    call.id = tostring(call)
    task.around:before_call(call)
    local _ <close> = fiber.defer(function()
      task.around:call_ended(call.id)
    end)
    return exec(...)
  end
end

---Has the harness act in the sandbox.
---@param task hh.Task
---@return hh.TaskStatus
---@return string text
function harnesses.act(task)
  local bridge, conversation, report = task.bridge, task.conversation, task.report
  if conversation.state and not conversation.remembers and bridge.memory:has_tasks() then
    local cause = bridge.lost and (" (%s)"):format(bridge.lost) or ""
    report:note(("The last conversation is gone%s, so I go on from a summary of it."):format(cause))
  end
  local attached = attachments.read(task, task.from, task.own_words or task.text, conversation.harness.takes_images)
  local work = work_for(task)
  work.prompt, work.attachments = work.prompt .. attached.text, attached.images
  work.exec = as_call(task, work.exec)
  bridge.lost = nil
  bridge.memory:begin(task.text)
  conversation:mark_used()
  local status, words = run(task, conversation.harness, work)
  if status == "max_turns" or status == "ok" and ends_on_question(report:answer()) then
    report:note(("To answer: /ai %s !%s"):format(task.agent, status == "ok" and "YOUR ANSWER" or "go on"))
  end
  return status, words
end

---Answers in chat alone.
---@param task hh.Task
---@param refusal? string why a task may not act
---@return hh.TaskStatus
---@return string text
function harnesses.advise(task, refusal)
  if refusal then
    task.report:note(("Advice only: %s."):format(refusal))
  end
  local prompt = task.bridge.memory:advice(task)
  local attached = attachments.read(task, task.from, task.own_words or task.text, true)
  prompt.user, prompt.images = prompt.user .. attached.text, attached.images
  local reply, problem = chat(task, prompt, task.report)
  return not reply and "failed" or refusal and "advised" or "ok", reply or tostring(problem)
end

return harnesses
