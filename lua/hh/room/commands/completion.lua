-- What could come next in a line of chat: a command, one of its words, a member's name, or what a feature adds.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local LINE_BYTES, MOST_SENT = 1024, 100

---@alias hh.Completion { word: string, usage?: string, summary?: string }
---@alias hh.Completer fun(member: hh.Member, head: string, word: string): hh.Completion[] it may wait

local completion = {}

---@param member hh.Member
---@param head string the line up to the word being completed
---@param word string
---@return string[]
---@return table<string, string>? meanings of some of them
local function candidates(member, head, word)
  local room = member.room
  local commands = room.commands
  if head == "" and word:sub(1, 1) == "/" then
    return tables.map(commands:list(), function(command)
      return "/" .. command.name:match("^%S+")
    end)
  end
  local names = tables.map(tables.keys(room.members), function(name)
    return word:sub(1, 1) == "@" and "@" .. name or name
  end)
  local first, second = head:match("^/(%S+)%s+(%S*)")
  local command = first and (commands:get(first .. " " .. second) or commands:get(first))
  local words, meanings
  if command and command.complete then
    local args = tables.without(commands.split(head:match("^%S+(.*)")), command.name:match(" (.*)"))
    words, meanings = command.complete(member, args)
  end
  local own = tables.join(second == "" and commands:subcommands(first) or {}, words or {})
  return own[1] and word == "" and own or tables.join(own, names), meanings
end

---It may wait.
---@param member hh.Member who is typing
---@param line string up to the cursor
---@return hh.Completion[] choices in order
---@return string word the end of the line, which a choice replaces
function completion.choices(member, line)
  local room, word, found = member.room, line:reverse():match("^%S*"):reverse(), {}
  local head = line:sub(1, -#word - 1)
  local all, meanings = candidates(member, head, word)
  for _, candidate in ipairs(all) do
    if candidate:sub(1, #word):lower() == word:lower() then
      local command = room.commands:get((head .. candidate):match("^/(.*)") or "") or {}
      local summary = tables.at(meanings, candidate) or command.summary
      found[candidate] = { word = candidate, usage = command.usage, summary = summary }
    end
  end
  for _, completer in ipairs(room.commands.completers) do
    for _, choice in ipairs(completer(member, head, word)) do
      found[choice.word] = choice
    end
  end
  return tables.values(found), word
end

---@type table<hh.Client, string> the latest line of each that is being answered
local wanted = setmetatable({}, { __mode = "k" })

---One line at a time, and then only the latest, however fast someone types.
---@param client hh.Client
local function answer(client)
  local _ <close> = fiber.defer(function()
    wanted[client] = nil
  end)
  repeat
    local line = wanted[client]
    local items = tables.head(completion.choices(client.member, line), MOST_SENT)
    client:deliver({ _room = "completions", text = line, items = items })
  until wanted[client] == line
end

---Answers a `complete` frame.
---@type hh.Route
function completion.route(client, frame)
  local line, is_busy = frame.text, wanted[client] ~= nil
  if type(line) ~= "string" or #line > LINE_BYTES then
    return ('A "complete" frame needs a "text" of at most %d bytes.'):format(LINE_BYTES)
  end
  wanted[client] = line
  if not is_busy then
    client.room.scope:start(answer, client)
  end
end

return completion
