-- For people with no model yet: a task's text goes to the agent's program as one shell call, and its real
-- output comes back. A room or a script can give it `replies` of its own.
--
-- As a fallback it runs only what follows "$ ". Nobody chose it then, and "rm the unused import in app.py" is
-- meant for a model.
local json = require("hh.util.json")
local ollama = require("hh.providers.ollama")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local NOTE = "(Rehearsal: no model is involved.)"
local GET_A_MODEL =
  "For a real model, install Ollama and run `ollama pull qwen2.5:3b` (tools/bootstrap-ai.sh does both)."

---A scripted reply. A plain string stands for `{ text = … }`.
---@class hh.Reply
---@field text? string
---@field shell? string a command for the agent's shell tool
---@field tool? string any other tool
---@field arguments? table that tool's

local used = setmetatable({}, { __mode = "k" }) -- how many of a profile's replies are spent

---Each task begins with no history, whichever harness runs it. What a kept conversation had before the task is set
---apart, under `earlier`.
---@param request table the chat request
---@param task string as it was typed
local function set_history_apart(request, task)
  local messages, start = tables.typed(request, "table", "messages") or {}, 1
  for index, message in ipairs(messages) do
    local parts = tables.map(tables.typed(message, "table", "content") or {}, function(part)
      return tables.typed(part, "string", "text")
    end)
    local words = tables.typed(message, "string", "content") or table.concat(parts, "\n")
    start = tables.at(message, "role") == "user" and words:find("Task: " .. task, 1, true) and index or start
  end
  request.messages, request.earlier = {}, {}
  for index, message in ipairs(messages) do
    local is_earlier = index < start and tables.at(message, "role") ~= "system"
    table.insert(is_earlier and request.earlier or request.messages, message)
  end
end

---@param profile hh.Profile
---@param task string
---@return string? command
local function command_in(profile, task)
  return not profile.replaces and task or task:match("^%$ (.*)")
end

---@param profile hh.Profile
---@param request table the chat request
---@param call hh.ModelCall
---@return hh.Reply
local function improvise(profile, request, call)
  for i = #request.messages, 1, -1 do
    if request.messages[i].role == "tool" then
      local output = text.shorten(tostring(request.messages[i].content), 2000)
      return { text = ("%s The command's output:\n%s"):format(NOTE, output) }
    end
  end
  local command = command_in(profile, call.text or "")
  if command and call.purpose == "program" then
    return { text = NOTE .. " Running the task's text as a shell command.", shell = command }
  elseif command and call.purpose == "simple" then
    return { text = ("%s\n````sh\n%s\n````"):format(NOTE, command) }
  end
  local offer = profile.replaces and "I run a shell command that you give as `!$ COMMAND`. " .. GET_A_MODEL
    or "I run a !task's text as a shell command."
  return { text = ("%s A model would answer here, in chat alone. With drive, %s"):format(NOTE, offer) }
end

---@param profile hh.Profile
---@param request table
---@param call hh.ModelCall
---@return hh.Reply
local function next_reply(profile, request, call)
  local replies, reply = profile.replies, nil
  if type(replies) == "function" then
    reply = replies(request)
  elseif replies then
    used[profile] = (used[profile] or 0) + 1
    reply = replies[used[profile]] or NOTE .. " The scripted replies have run out."
  end
  if type(reply) == "string" then
    return { text = reply }
  end
  return reply or improvise(profile, request, call)
end

---@param reply hh.Reply
---@param request table
---@return table? call as OpenAI streams one
local function tool_call(reply, request)
  if not (reply.shell or reply.tool) then
    return nil
  end
  local arguments = reply.shell and { command = reply.shell } or reply.arguments
  local name = reply.tool or "shell"
  for _, tool in ipairs(reply.shell and tables.typed(request, "table", "tools") or {}) do
    name = tables.at(tool, "function", "name") == "bash" and "bash" or name -- opencode's name for it
  end
  return {
    index = 0,
    id = "call_" .. text.token(4),
    type = "function",
    ["function"] = { name = name, arguments = json.encode(arguments or json.object()) },
  }
end

---@param reply hh.Reply
---@param request table
---@return string events as OpenAI streams them
local function events(reply, request)
  local lines, call = {}, tool_call(reply, request)
  local function add(delta, finish_reason)
    local choice = { index = 0, delta = delta, finish_reason = finish_reason }
    local chunk = { id = "rehearsal", model = "rehearsal", choices = { choice } }
    table.insert(lines, ("data: %s\n\n"):format(json.encode(chunk)))
  end
  if reply.text then
    add({ role = "assistant", content = reply.text })
  end
  if call then
    add({ role = "assistant", tool_calls = { call } })
  end
  add(json.object(), call and "tool_calls" or "stop")
  return table.concat(lines) .. "data: [DONE]\n\n"
end

---@type hh.Provider
return tables.merge(ollama, {
  model = "rehearsal",
  about = "I am a rehearsal with no model, so nothing said here leaves this machine. " .. GET_A_MODEL,

  declines = function(profile, task)
    if not command_in(profile, task) then
      local words = "Nothing ran, since no model answers at %s. Start its server and give the task again. %s "
        .. "Until then I run only shell commands, after a dollar sign: /ai !$ ls"
      return words:format(profile.replaces.url, GET_A_MODEL)
    end
  end,

  url = function()
    return "rehearsal"
  end,

  respond = function(profile, call)
    if call.body then
      local request = json.decode(call.body)
      set_history_apart(request, call.text or "")
      return { type = "text/event-stream", body = events(next_reply(profile, request, call), request) }
    end
    local listing = { data = { { id = "rehearsal" } }, models = { { name = "rehearsal" } } }
    return { type = "application/json", body = json.encode(listing) }
  end,
})
