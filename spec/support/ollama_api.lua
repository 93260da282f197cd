-- Ollama's own API, for the scripted model server in model.lua.
local frame = require("hh.core.frame")
local http = require("hh.http")

local api = {}

local JSON = { ["content-type"] = "application/json" }

-- `model.ollama` is true, or the fields of each model by name: capabilities, trained (its context) and parameters.
function api.show(model, stream, name)
  local known = model.ollama == true and {} or model.ollama and model.ollama[name]
  if not known then
    local absent = model.ollama and frame.encode({ error = ("model '%s' not found"):format(name) })
    return http.respond(stream, 404, absent or "404 page not found", JSON)
  end
  local shown = {
    details = { family = "llama" },
    model_info = { ["general.architecture"] = "llama", ["llama.context_length"] = known.trained or 131072 },
    capabilities = known.capabilities or { "completion", "tools" },
    parameters = known.parameters,
  }
  return http.respond(stream, 200, frame.encode(shown), JSON)
end

function api.chat(stream, reply)
  local function add(message, more)
    more = more or { done = false }
    message.role, message.content, more.model, more.message = "assistant", message.content or "", "m", message
    stream:write(frame.encode(more) .. "\n")
  end
  stream:send(http.head(http.status_line(200), { ["content-type"] = "application/x-ndjson", connection = "close" }))
  if reply.thinking then
    add({ thinking = reply.thinking })
  end
  for _, delta in ipairs(type(reply.text) == "table" and reply.text or { reply.text }) do
    add({ content = delta })
  end
  if reply.shell or reply.tool then
    local call = { name = reply.tool or "shell", arguments = reply.arguments or { command = reply.shell } }
    add({ tool_calls = { { ["function"] = call } } })
  end
  if not reply.cut then
    add({}, { done = true, done_reason = "stop", prompt_eval_count = reply.input or 100, eval_count = 20 })
  end
  return stream:drain()
end

return api
