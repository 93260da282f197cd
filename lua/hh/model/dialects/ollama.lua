-- Chat completions, put to Ollama's own API. Its compatible route cannot ask for a context, and cuts a prompt that
-- does not fit in silence. This one asks, and is told.
local Stream = require("hh.async.stream")
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local LINE_BYTES = 4 * 1024 * 1024
local OPTIONS = { "temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty" }

local ollama = { path = "/api/chat" }

---@param _ hh.Profile
---@param limits hh.ModelLimits
---@return table
function ollama.settings(_, limits)
  return { num_ctx = limits.context, num_predict = limits.max_tokens }
end

---@param message any in the form of chat completions
---@param tool_names table<any, string> by the id of each call so far
---@return table
local function own_message(message, tool_names)
  local words, images = { at(message, "string", "content") }, {}
  for _, part in ipairs(at(message, "table", "content") or {}) do
    local image = at(part, "string", "image_url", "url") or at(part, "string", "image_url")
    if image then
      table.insert(images, (image:gsub("^data:[^,]*,", "")))
    else
      table.insert(words, at(part, "string", "text") or "[An attachment that this model cannot read.]")
    end
  end
  local calls = tables.map(at(message, "table", "tool_calls") or {}, function(call)
    local id, name = at(call, "string", "id"), at(call, "string", "function", "name")
    local arguments = frame.decode(at(call, "string", "function", "arguments") or "", true)
    tool_names[id or ""] = name
    local is_object = type(arguments) == "table" and type(next(arguments)) == "string"
    return { id = id, ["function"] = { name = name, arguments = is_object and arguments or frame.object() } }
  end)
  local role, answers = at(message, "string", "role"), at(message, "string", "tool_call_id")
  return {
    role = role == "developer" and "system" or role,
    content = table.concat(words, "\n"),
    thinking = at(message, "string", "reasoning_content") or at(message, "string", "reasoning"),
    images = images[1] and images,
    tool_calls = calls[1] and calls,
    tool_call_id = answers,
    tool_name = answers and tool_names[answers],
  }
end

---JSON with its keys in order. Ollama reads a prompt afresh from the first word that differs from the last one's.
---@param value any
---@return string
local function sorted(value)
  if type(value) ~= "table" or next(value) == nil then
    return frame.encode(value)
  elseif value[1] ~= nil then
    return ("[%s]"):format(table.concat(tables.map(value, sorted), ","))
  end
  local fields = tables.map(tables.keys(value), function(key)
    return frame.encode(key) .. ":" .. sorted(value[key])
  end)
  return "{" .. table.concat(fields, ",") .. "}"
end

---@param body string
---@param settings table Ollama's options
---@return string
function ollama.rewrite(body, settings)
  local request, tool_names = frame.decode(body, true), {}
  local options = tables.merge(settings, {
    num_predict = at(request, "number", "max_completion_tokens") or at(request, "number", "max_tokens"),
    stop = type(request.stop) == "string" and { request.stop } or at(request, "table", "stop"),
  })
  for _, name in ipairs(OPTIONS) do
    options[name] = at(request, "number", name)
  end
  local effort, format = at(request, "string", "reasoning_effort"), at(request, "table", "response_format") or {}
  return sorted({
    model = request.model,
    messages = tables.map(at(request, "table", "messages") or {}, function(message)
      return own_message(message, tool_names)
    end),
    tools = request.tools,
    stream = request.stream == true,
    think = effort and effort ~= "none" and effort,
    format = at(format, "table", "json_schema", "schema") or format.type == "json_object" and "json" or nil,
    options = next(options) and options,
    truncate = false,
    shift = false,
  })
end

---@param line string one object of Ollama's reply
---@param reply { id: string, calls: integer, field: "delta"|"message" } what lasts from line to line
---@return table in the form of chat completions
local function completion(line, reply)
  local own, problem = frame.decode(line, true)
  if type(own) ~= "table" or own.error then
    return { error = { message = tables.at(own, "error") or ("its JSON cannot be read (%s)"):format(problem) } }
  end
  local calls = tables.map(at(own, "table", "message", "tool_calls") or {}, function(call)
    local arguments = frame.encode(at(call, "table", "function", "arguments") or frame.object())
    local made = { name = at(call, "string", "function", "name"), arguments = arguments }
    local id = at(call, "string", "id") or ("call_" .. text.token(8))
    reply.calls = reply.calls + 1
    return { index = reply.calls - 1, id = id, type = "function", ["function"] = made }
  end)
  local choice = { index = 0 } ---@type table<string, any>
  choice[reply.field] = {
    role = "assistant",
    content = at(own, "string", "message", "content"),
    reasoning = at(own, "string", "message", "thinking"),
    tool_calls = calls[1] and calls,
  }
  local chunk = { id = reply.id, created = os.time(), model = own.model, choices = { choice } }
  chunk.object = reply.field == "delta" and "chat.completion.chunk" or "chat.completion"
  if own.done == true then
    local input, output = at(own, "number", "prompt_eval_count") or 0, at(own, "number", "eval_count") or 0
    choice.finish_reason = reply.calls > 0 and "tool_calls" or own.done_reason == "length" and "length" or "stop"
    chunk.usage = { prompt_tokens = input, completion_tokens = output, total_tokens = input + output }
  end
  return chunk
end

---@param _ hh.Profile
---@param response hh.Response
---@return hh.Response
function ollama.reply(_, response)
  if not response.type:find("json", 1, true) then
    return response -- some other server's, which fails as that
  end
  local is_stream, source = response.type:find("ndjson", 1, true), response.body
  local reply = { id = "chatcmpl-" .. text.token(8), calls = 0, field = is_stream and "delta" or "message" }
  local body = Stream.from(function()
    local line, problem = source:line(LINE_BYTES)
    if not line then
      return nil, problem
    end
    local chunk = completion(line, reply)
    local events = chunk.usage and "data: %s\n\ndata: [DONE]\n\n" or "data: %s\n\n"
    return is_stream and events:format(frame.encode(chunk)) or frame.encode(chunk)
  end, function()
    source:close()
  end)
  return tables.merge(response, { type = is_stream and "text/event-stream" or "application/json", body = body })
end

return ollama
