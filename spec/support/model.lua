-- A scripted model server on loopback, which speaks Ollama's, OpenAI's and Anthropic's streams.
--
--   local model <close> = Model.start({ { shell = "ls" }, "All done." })
--
-- A reply is a string, or a table: text (a string or a list of deltas), thinking, shell, tool and
-- arguments, status, body or json, code and after (an HTTP error and its Retry-After),
-- cut (stop early), stall (stay open after that), hang, raw (a whole 200 body) and its
-- type, input (tokens), and for the responses API a tool's namespace, or free (its input as text). A function of the request may
-- stand for the list. `model.requests` has each chat request as { body, raw, headers, path }.
-- With `model.chat_only` there is no responses API, and only with `model.ollama` is there Ollama's own.
-- `model.listing` replaces its answer to a GET.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local http = require("hh.http")
local net = require("hh.async.net")
local ollama_api = require("spec.support.ollama_api")
local tables = require("hh.util.tables")

local Model = {}
Model.__index = Model

local function deltas(reply)
  return type(reply.text) == "table" and reply.text or { reply.text }
end

local function tool_call(reply)
  local arguments = reply.shell and { command = reply.shell } or reply.arguments or frame.object()
  return reply.shell and "shell" or reply.tool, frame.encode(arguments)
end

local function openai_events(reply, number)
  local events, tool, arguments = {}, tool_call(reply)
  local function add(delta, finish)
    local input = reply.input or 100
    local usage = finish and { prompt_tokens = input, completion_tokens = 20, total_tokens = input + 20 }
    local choice = { index = 0, delta = delta, finish_reason = finish }
    table.insert(
      events,
      "data: " .. frame.encode({ id = "c" .. number, model = "m", choices = { choice }, usage = usage })
    )
  end
  if reply.thinking then
    add({ role = "assistant", reasoning_content = reply.thinking })
  end
  for _, delta in ipairs(deltas(reply)) do
    add({ role = "assistant", content = delta })
  end
  if tool then
    local call = { name = tool, arguments = arguments }
    add({
      role = "assistant",
      tool_calls = { { index = 0, id = "call" .. number, type = "function", ["function"] = call } },
    })
  end
  if not reply.cut then
    add(frame.object(), tool and "tool_calls" or "stop")
    table.insert(events, "data: [DONE]")
  end
  return events
end

local function anthropic_events(reply, number)
  local events, tool, arguments = {}, tool_call(reply)
  local function add(kind, fields)
    fields.type = kind
    table.insert(events, ("event: %s\ndata: %s"):format(kind, frame.encode(fields)))
  end
  add("message_start", {
    message = {
      id = "m" .. number,
      role = "assistant",
      model = "m",
      content = {},
      usage = { input_tokens = 100, output_tokens = 1 },
    },
  })
  add("content_block_start", { index = 0, content_block = { type = "text", text = "" } })
  for _, delta in ipairs(deltas(reply)) do
    add("content_block_delta", { index = 0, delta = { type = "text_delta", text = delta } })
  end
  add("content_block_stop", { index = 0 })
  if tool then
    add("content_block_start", {
      index = 1,
      content_block = { type = "tool_use", id = "call" .. number, name = tool, input = frame.object() },
    })
    add("content_block_delta", { index = 1, delta = { type = "input_json_delta", partial_json = arguments } })
    add("content_block_stop", { index = 1 })
  end
  if not reply.cut then
    add(
      "message_delta",
      { delta = { stop_reason = tool and "tool_use" or "end_turn" }, usage = { output_tokens = 20 } }
    )
    add("message_stop", {})
  end
  return events
end

local function responses_events(reply, number)
  local events, output, tool, arguments = {}, {}, tool_call(reply)
  local function add(kind, fields)
    fields.type = "response." .. kind
    table.insert(events, ("event: %s\ndata: %s"):format(fields.type, frame.encode(fields)))
  end
  local function add_item(item, empty, kind, pieces)
    local index = #output
    add("output_item.added", { output_index = index, item = tables.merge(item, empty) })
    for _, delta in ipairs(pieces) do
      add(kind .. ".delta", { output_index = index, content_index = 0, item_id = item.id, delta = delta })
    end
    table.insert(output, tables.merge(item, { status = "completed" }))
    add("output_item.done", { output_index = index, item = output[#output] })
  end
  local response = { id = "r" .. number, object = "response", created_at = 1, model = "m", output = output }
  add("created", { response = response })
  if reply.text then
    local content = { { type = "output_text", text = table.concat(deltas(reply)), annotations = {} } }
    local item = { type = "message", id = "m" .. number, role = "assistant", content = content }
    add_item(item, { content = {} }, "output_text", deltas(reply))
  end
  local call = { id = "f" .. number, call_id = "call" .. number, name = tool, namespace = reply.namespace }
  if reply.free then
    call.type, call.input = "custom_tool_call", reply.free
    add_item(call, { input = "" }, "custom_tool_call_input", { reply.free })
  elseif tool then
    call.type, call.arguments = "function_call", arguments
    add_item(call, { arguments = "" }, "function_call_arguments", { arguments })
  end
  local input = reply.input or 100
  response.usage = { input_tokens = input, output_tokens = 20, total_tokens = input + 20 }
  add("completed", { response = response })
  return events
end

function Model:serve(stream)
  local head = http.read_request(stream)
  if not head then
    return
  end
  local raw = assert(http.read_body(stream, head, 1 << 26))
  if head.target:find("/api/show$") then
    return ollama_api.show(self, stream, frame.decode(raw).model)
  end
  table.insert(self.paths, head.method .. " " .. head.target)
  if head.method == "GET" then
    local listing =
      frame.encode(self.listing or { data = { { id = "m" }, { id = "other" } }, models = { { name = "m" } } })
    return http.respond(stream, 200, listing, { ["content-type"] = "application/json" })
  end
  local request = { raw = raw, body = frame.decode(raw), headers = head.headers, path = head.target }
  if head.target:find("/responses$") and (self.chat_only or not request.body.input) then -- hh asks if the route is there
    return http.respond(stream, self.chat_only and 404 or 400, "{}", { ["content-type"] = "application/json" })
  end
  table.insert(self.requests, request)
  local reply = type(self.replies) == "function" and self.replies(request) or table.remove(self.replies, 1) or "Done."
  reply = type(reply) == "string" and { text = reply } or reply
  if reply.raw then
    return http.respond(stream, 200, reply.raw, { ["content-type"] = reply.type or "text/event-stream" })
  elseif reply.status then
    local body = frame.encode(reply.json or { error = { message = reply.body, code = reply.code } })
    return http.respond(
      stream,
      reply.status,
      body,
      { ["content-type"] = "application/json", ["retry-after"] = reply.after }
    )
  elseif head.target:find("/api/chat$") then
    return ollama_api.chat(stream, reply)
  end
  local route = head.target:match("(%a+)%f[?\0]")
  self.replied = (self.replied or 0) + 1 -- so that no two calls of a conversation have one id
  local events = (({ messages = anthropic_events, responses = responses_events })[route] or openai_events)(
    reply,
    self.replied
  )
  stream:send(http.head(http.status_line(200), { ["content-type"] = "text/event-stream", connection = "close" }))
  for _, event in ipairs(reply.hang and {} or events) do
    stream:write(event .. "\n\n")
    if reply.pause then
      fiber.sleep(reply.pause)
    end
  end
  return (reply.hang or reply.stall) and stream:read() or stream:drain()
end

-- Replaces the script, and forgets the requests so far.
function Model:script(replies)
  self.replies, self.requests, self.paths = replies or {}, {}, {}
end

function Model.start(replies)
  local self = setmetatable({}, Model)
  self:script(replies)
  self.listener = assert(net.listen("127.0.0.1", 0, function(stream)
    self:serve(stream)
  end))
  self.host = "127.0.0.1:" .. self.listener.port
  return self
end

function Model:close()
  self.listener:close()
end
Model.__close = Model.close

return Model
