-- What an agent remembers outside its program, and how its model is told: recent chat, a summary of its tasks, and
-- what hh has done since the last one.
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local transcript = require("hh.room.transcript")

local MESSAGES, TASKS = 30, 5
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

---@class hh.PastTask
---@field text string
---@field status string
---@field answer string
---@field steps string[] its last calls

---@class hh.Memory
---@field private chat table[]
---@field private past hh.PastTask[]
---@field private news? string
local Memory = {}
Memory.__index = Memory

---@param history table[] the chat so far
---@return hh.Memory
function Memory.new(history)
  local self = setmetatable({ chat = {}, past = {} }, Memory)
  for _, frame in ipairs(history) do
    self:hear(frame)
  end
  return self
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
end

---@param task hh.PastTask
function Memory:keep(task)
  tables.keep(self.past, task, TASKS)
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
    if not is_request then
      table.insert(lines, 1, line)
    end
  end
  return lines[1] and CONTEXT:format(table.concat(lines)) or ""
end

---@private
---@return string
function Memory:summary()
  local lines = tables.map(self.past, function(earlier)
    local asked, answer = text.brief(earlier.text, LINE_BYTES), text.brief(earlier.answer, LINE_BYTES)
    local steps = earlier.steps[1] and ("  Its last calls: %s\n"):format(table.concat(earlier.steps, "; ")) or ""
    return ("- %s (%s: %s)\n%s"):format(asked, earlier.status, answer, steps)
  end)
  return lines[1] and EARLIER:format(table.concat(lines)) or ""
end

---The prompt for a question, or for a task that may not act.
---@param task hh.Task
---@return { system: string, user: string, purpose: string, text: string }
function Memory:advice(task)
  local is_task = task.kind == "task"
  return {
    system = ROLE:format(task.agent) .. (is_task and ADVISE or ANSWER),
    user = (is_task and TASK or QUESTION):format(self:summary() .. self:background(task), task.from.name, task.text),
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
  self.news = nil
  -- The prefix also stops an agent's program from taking a task such as "/clear" for a command of its own.
  return (remembers and "" or self:summary()) .. news .. "Task: " .. words
end

return Memory
