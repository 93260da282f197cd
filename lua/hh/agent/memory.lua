-- What an agent remembers outside its program, and how its model is told: recent chat, a summary of its tasks, and
-- what hh has done since the last one. The journal keeps it for the room's next opening.
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local transcript = require("hh.room.transcript")

local MESSAGES, TASKS, MOST_ANSWERS, ANSWER_BYTES = 30, 5, 3, 8192
local CHAT_BYTES, MESSAGE_BYTES, LINE_BYTES, NEWS_BYTES = 6000, 2000, 600, 4096

local ROLE = "You are %s, an assistant in a chat room where people share a Linux terminal in a sandbox. "
local ANSWER = "Answer the last question briefly, in plain text. You cannot run anything while you answer."
local ADVISE = "You have no drive for this task: you cannot run commands or change files. Advise instead. "
  .. "Say briefly what someone should do, with the commands, and never claim that you ran anything."

-- Unless the chat is set apart from the request, a small model just continues it.
local CONTEXT = "Recent chat, for background only:\n<chat>\n%s</chat>\n\n"
local QUESTION = "%sAnswer this question from %s.\n\n%s"
local TASK = "%sExplain briefly to %s how to do this task in the shell.\n\n%s"

local EARLIER = "Your earlier tasks, which are over; do not repeat them:\n%s\n"
local NEWS = "Since your last task: %s\nNothing that a task starts outlives it.\n\n"
-- A program keeps a stopped task's order in its history, unanswered, and a model would take that up again.
local STOPPED = "Your last task did not finish: %s\nEvery unfinished order above is withdrawn. Do not carry one out, "
  .. "unless the task below asks for that.\n\n"
local ANSWERS = "Since your last task you have answered these questions in chat:\n%s\n\n"
local ELSEWHERE = "It goes on elsewhere, and is not yours to finish."
local SHARE = "%s remembers tasks from earlier openings, which %s may not see and could ask it about. Allow that?"
local NOT_SHARED = "the conversation has tasks that %s may not see, and %s. /ai reset starts a new one"
local UNFINISHED = { "cancelled", "failed", "cut off" }
local CUT_OFF = "It was cut off, since the room ended."

---@class hh.PastTask
---@field text string
---@field status hh.TaskStatus|"cut off"
---@field answer string
---@field steps string[] its last calls
---@field opening integer the room's

---@alias hh.KeptMemory { id: string, past: hh.PastTask[], since?: integer }

---@class hh.Memory
---@field id string changes when it forgets
---@field private journal hh.Journal
---@field private key? string under which the journal keeps it
---@field private chat table[]
---@field private past hh.PastTask[]
---@field private since? integer the opening of its first task, which its program may still know
---@field private shared_with table<hh.Member, true> those who may not see that opening, and have had the owner's yes
---@field private news? string
---@field private answers string[] to drivers' questions, since its last task
local Memory = {}
Memory.__index = Memory

---@param room hh.Room
---@param agent string
---@return hh.Memory as the room's last opening left it
function Memory.recall(room, agent)
  local kept = room.journal:kept("memory")[agent] or { id = text.token(6), past = {} }
  local self = setmetatable({ journal = room.journal, key = agent, chat = {}, answers = {} }, Memory)
  self.id, self.past, self.news, self.since = kept.id, tables.join(kept.past), kept.news, kept.since
  self.shared_with = setmetatable({}, { __mode = "k" })
  for _, frame in ipairs(room.history) do
    self:hear(frame)
  end
  return self
end

---A copy for a fork, which the journal does not keep.
---@param kept? hh.KeptMemory as `export` gave it there; by default, all that this one has
---@return hh.Memory
function Memory:branch(kept)
  local copy =
    setmetatable(tables.merge(self, { chat = {}, answers = kept and {} or tables.join(self.answers) }), Memory)
  copy.key, copy.id, copy.news = nil, (kept or self).id, not kept and self.news or nil
  copy.since = (kept or self).since
  copy.past = tables.map((kept or self).past, function(task)
    local is_running = not kept and task.status == "cut off" and task.opening == self.journal.opening
    return tables.merge(task, { answer = is_running and ELSEWHERE or nil })
  end)
  return copy
end

---@return hh.KeptMemory
function Memory:export()
  return { id = self.id, past = tables.join(self.past), since = self.since }
end

---@private
function Memory:save()
  if self.key then
    local kept = { id = self.id, past = self.past, news = self.news, since = self.since }
    self.journal:keep("memory", self.key, (self.past[1] or self.news) and kept or nil)
  end
end

function Memory:forget()
  self.id, self.chat, self.past, self.answers, self.news, self.since = text.token(6), {}, {}, {}, nil, nil
  self:save()
end

---A task that acts gets the whole conversation, and could have the model repeat it.
---@param member hh.Member who gives or steers one
---@param agent string
---@param ask fun(question: string): boolean|string, string?
---@return string? refusal
function Memory:share_with(member, agent, ask)
  if self.shared_with[member] or self.journal:shows(member, self.since) then
    return nil
  end
  local yes, reason = ask(SHARE:format(agent, member.name))
  self.shared_with[member] = yes and true or nil
  return not yes and NOT_SHARED:format(member.name, reason) or nil
end

---@param frame table of the chat. Only what someone said is kept.
function Memory:hear(frame)
  if frame._chat == "message" and not frame.style then
    transcript.add(self.chat, frame, MESSAGES)
  end
end

---@param words string for the model, with its next task
function Memory:tell(words)
  self.news = text.shorten((self.news and self.news .. "\n" or "") .. words, NEWS_BYTES)
  self:save()
end

---Keeps an answer for the next task, which may well say "do that".
---@param question string a driver's
---@param answer string
function Memory:answered(question, answer)
  local both = ("Question: %s\nYour answer: %s"):format(
    text.brief(question, LINE_BYTES),
    text.shorten(answer, ANSWER_BYTES)
  )
  tables.keep(self.answers, both, MOST_ANSWERS)
end

---@private
---@param words string
---@return string
function Memory:line(words)
  return text.brief(self.journal.mask(words), LINE_BYTES) -- a cut secret could not be masked
end

---A task counts as cut off until `finish`, since nothing can be written once hh is killed.
---@param words string
function Memory:begin(words)
  local task = { text = self:line(words), status = "cut off", answer = CUT_OFF, steps = {} }
  self.since = self.since or self.journal.opening
  tables.keep(self.past, tables.merge(task, { opening = self.journal.opening }), TASKS)
  self:save()
end

---@param status hh.TaskStatus
---@param answer string
---@param steps string[]
function Memory:finish(status, answer, steps)
  local last = self.past[#self.past]
  if last then
    self.past[#self.past] = tables.merge(last, { status = status, answer = self:line(answer), steps = steps })
    self:save()
  end
end

---@return boolean
function Memory:has_tasks()
  return self.past[1] ~= nil
end

---The newest messages that fit, but for the one that made the request.
---@private
---@param task hh.Task
---@return string
function Memory:background(task)
  local lines, size = {}, 0
  for i = #self.chat, 1, -1 do
    local message = self.chat[i]
    local line = ("%s: %s\n"):format(message.from, text.brief(message.text, MESSAGE_BYTES))
    size = size + #line
    if size > CHAT_BYTES then
      break
    end
    local is_request = message.from == task.from.name and message.text:sub(-#task.text) == task.text
    if not is_request and self.journal:shows(task.from, message.opening) then
      table.insert(lines, 1, line)
    end
  end
  return lines[1] and CONTEXT:format(table.concat(lines)) or ""
end

---@private
---@param asker? hh.Member leaves out what they may not see
---@return string
function Memory:summary(asker)
  local lines = tables.map(self.past, function(earlier)
    local steps = earlier.steps[1] and ("  Its last calls: %s\n"):format(table.concat(earlier.steps, "; ")) or ""
    local is_shown = not asker or self.journal:shows(asker, earlier.opening)
    return is_shown and ("- %s (%s: %s)\n%s"):format(earlier.text, earlier.status, earlier.answer, steps) or nil
  end)
  return lines[1] and EARLIER:format(table.concat(lines)) or ""
end

---The prompt for a question, or for a task that may not act.
---@param task hh.Task
---@return hh.Prompt
function Memory:advice(task)
  local is_task = task.kind == "task"
  local context = self:summary(task.from) .. self:background(task)
  return {
    system = ROLE:format(task.agent) .. (is_task and ADVISE or ANSWER),
    user = (is_task and TASK or QUESTION):format(context, task.from.name, task.text),
    purpose = "advice",
    text = task.text,
  }
end

---The prompt for a task that acts. Chat is left out on purpose: with it, a watcher could steer an agent that has drive.
---@param words string
---@param remembers? boolean the agent's program has the earlier tasks whole
---@return string
function Memory:prompt(words, remembers)
  local news = self.news and NEWS:format(self.news) or ""
  local last = self.past[#self.past]
  local stopped = last and tables.find(UNFINISHED, last.status) and STOPPED:format(last.answer) or ""
  local answers = self.answers[1] and ANSWERS:format(table.concat(self.answers, "\n\n")) or ""
  self.news, self.answers = nil, {}
  -- The prefix also stops an agent's program from taking a task such as "/clear" for a command of its own.
  return (remembers and stopped or self:summary()) .. news .. answers .. "Task: " .. words
end

return Memory
