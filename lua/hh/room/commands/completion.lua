-- What could come next in a line of chat: a command, one of its words, or a member's name.
local tables = require("hh.util.tables")

local LINE_BYTES, MOST_SENT = 1024, 100

local completion = {}

---@param room hh.Room
---@param head string the line up to the word being completed
---@param word string
---@return string[]
local function candidates(room, head, word)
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
  local own = tables.join(
    second == "" and commands:subcommands(first) or {},
    command and command.complete and command.complete() or {}
  )
  return own[1] and word == "" and own or tables.join(own, names)
end

---@param room hh.Room
---@param line string up to the cursor
---@return string[] choices in order
---@return string word the end of the line, which a choice replaces
function completion.choices(room, line)
  local word, matches = line:reverse():match("^%S*"):reverse(), {}
  for _, candidate in ipairs(candidates(room, line:sub(1, -#word - 1), word)) do
    matches[candidate] = candidate:sub(1, #word):lower() == word:lower() or nil
  end
  return tables.keys(matches), word
end

---Answers a `complete` frame.
---@type hh.Route
function completion.route(client, frame)
  local room, line = client.room, frame.text
  if type(line) ~= "string" or #line > LINE_BYTES then
    return ('A "complete" frame needs a "text" of at most %d bytes.'):format(LINE_BYTES)
  end
  local choices, word = completion.choices(room, line)
  local items = tables.map(tables.head(choices, MOST_SENT), function(choice)
    local command = room.commands:get((line:sub(1, -#word - 1) .. choice):match("^/(.*)") or "") or {}
    return { word = choice, usage = command.usage, summary = command.summary }
  end)
  client:deliver({ _room = "completions", text = line, items = items })
end

return completion
