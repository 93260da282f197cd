-- Whom a question, a mention or a task's end concerns. Only they get an `attention` frame, on which a screen rings.
--
-- The room decides this, since a screen cannot tell who gave a task or who may answer.
local sys = require("hh.core.sys")
local text = require("hh.util.text")

local EXCERPT_BYTES = 200
local ENDINGS = { failed = "has failed", cancelled = "was stopped", max_turns = "ran out of turns" }

local attention = {}

---@param reason "question"|"mention"|"done"
---@param title string hh's own words and members' names
---@param words string anyone's
---@param id? integer the question's
---@return table frame
local function call(reason, title, words, id)
  return { _room = "attention", reason = reason, title = title, text = text.brief(words, EXCERPT_BYTES), id = id }
end

---@param question table an `ask` frame
---@return table frame for those who get the question
function attention.to_question(question)
  return call("question", "A question waits", question.text, question.id)
end

---@param code integer
---@return boolean
local function is_letter(code)
  return sys.category(code):find("^[LMN]") ~= nil
end

---The names that follow an @, but not those in an address such as bob@example.org.
---@param words string valid UTF-8
---@return table<string, true> folded
local function mentioned(words)
  local found = {}
  for start, rest in words:gmatch("()@([^%s@]+)") do
    local at, stop = math.tointeger(start), 0
    for position, code in utf8.codes(rest) do
      if is_letter(code) then
        stop = position + #utf8.char(code) - 1
      elseif not rest:find("^[._-]", position) then
        break
      end
    end
    if at == 1 or not is_letter(utf8.codepoint(words, utf8.offset(words, -1, at))) then
      found[sys.fold(rest:sub(1, stop))] = true
    end
  end
  return found
end

---@param name string
---@return string as `mentioned` would give it
local function spoken(name)
  return assert(sys.fold((name:gsub("[._-]+$", ""))))
end

---@param words string
---@param name string
---@return boolean
function attention.mentions(words, name)
  return utf8.len(words) ~= nil and mentioned(words)[spoken(name)] == true
end

---@param room hh.Room
---@param from string
---@param words string
---@param told? hh.Member one who has been called about these words already
local function call_mentioned(room, from, words, told)
  local names = mentioned(words)
  for name, member in pairs(next(names) and room.members or {}) do
    if names[spoken(name)] and name ~= from and member ~= told and member.kind == "human" then
      member:deliver(call("mention", from .. " mentioned you", words))
    end
  end
end

---@param room hh.Room
function attention.watch(room)
  local givers = {} ---@type table<integer, hh.Member> of the open tasks
  room.events:on("message", function(message)
    if not message.task then -- a task's prose comes in pieces, and its output is nobody's words
      call_mentioned(room, message.from, message.text)
    end
  end)
  room.events:on("task", function(task)
    givers[task.task] = room.members[task.from]
  end)
  room.events:on("done", function(done)
    local giver = givers[done.task]
    givers[done.task] = nil
    if giver and giver.proven then
      giver = room.members[giver.name] -- they may have left and come back
    end
    if giver and not room.closing then
      local title = ("%s's task %d %s"):format(done.name, done.task, ENDINGS[done.status] or "is done")
      giver:deliver(call("done", title, done.text))
    end
    call_mentioned(room, done.name, done.text, giver)
  end)
  function room.routes._room.seen(client)
    room.events:emit("seen", client.member)
  end
end

return attention
