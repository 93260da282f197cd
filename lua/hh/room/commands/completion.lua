-- What could come next in a line of chat: a command, one of its words, or a member's name.
local tables = require("hh.util.tables")

local LINE_BYTES, MOST_SENT = 1024, 100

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

---@param member hh.Member
---@param line string up to the cursor
---@return string[] choices in order
---@return string word the end of the line, which a choice replaces
---@return table<string, string> meanings
function completion.choices(member, line)
  local word, matches = line:reverse():match("^%S*"):reverse(), {}
  local all, meanings = candidates(member, line:sub(1, -#word - 1), word)
  for _, candidate in ipairs(all) do
    matches[candidate] = candidate:sub(1, #word):lower() == word:lower() or nil
  end
  return tables.keys(matches), word, type(meanings) == "table" and meanings or {}
end

---Answers a `complete` frame.
---@type hh.Route
function completion.route(client, frame)
  local room, line = client.room, frame.text
  if type(line) ~= "string" or #line > LINE_BYTES then
    return ('A "complete" frame needs a "text" of at most %d bytes.'):format(LINE_BYTES)
  end
  local choices, word, meanings = completion.choices(client.member, line)
  local items = tables.map(tables.head(choices, MOST_SENT), function(choice)
    local command = room.commands:get((line:sub(1, -#word - 1) .. choice):match("^/(.*)") or "") or {}
    return { word = choice, usage = command.usage, summary = meanings[choice] or command.summary }
  end)
  client:deliver({ _room = "completions", text = line, items = items })
end

return completion
