-- OpenAI's chat completions API, which most other servers speak too.
local tables = require("hh.util.tables")

local at = tables.at

local NO_PASSWORD = "a host may not hold a password, which others would see; name a key's variable with key_env"
local EARLY_ENDS = { length = "its length limit", content_filter = "the provider's filter" }
local OWN_URL = "https://api.openai.com/v1"
local EFFORTS = { "none", "low", "medium", "high", "xhigh" }
local RESPONSE_DELTAS = { output_text = "text", refusal = "text", function_call_arguments = "call" }
local NO_SUCH_ROUTE = { 404, 405, 501 }
local CALL_ITEMS = { "function_call", "custom_tool_call" }

-- OpenAI's own listing gives no sizes. Where a model has a limit on its input alone, that is its context here.
-- The first that matches holds.
local FAMILIES = {
  { "^gpt%-[56][%d.]*%-chat", { context = 128000, max_tokens = 16384, vision = true } },
  { "^gpt%-4%.1", { context = 1000000, max_tokens = 32768, vision = true } },
  { "^gpt%-4o", { context = 128000, max_tokens = 16384, vision = true } },
  { "^o1%-mini", { context = 128000 } },
  { "^o3%-mini", { context = 200000, max_tokens = 100000 } },
  { "^o[134]", { context = 200000, max_tokens = 100000, vision = true } },
}
-- From gpt-5.4 on, the large ones take a million, but a longer prompt than this costs twice as much for each token.
local REASONING = { context = 272000, max_tokens = 128000, vision = true }

---Whether Goose takes a model for one of OpenAI's that reason, such as o3 or openai/gpt-5.4.
---@param name string
---@return boolean
local function reasons(name)
  local padded = "-" .. name:lower() .. "-"
  return (padded:find("[-/]o%d+%-") or padded:find("[-/]gpt%-[56][-.]")) ~= nil
end

---As Goose reads a name: gpt-5-high is the model gpt-5, with a high effort.
---@param name string
---@return string model
---@return string? effort
local function split_effort(name)
  local base, suffix = name:match("^(.+)%-(%a+)$")
  if base and reasons(name) and tables.find(EFFORTS, suffix:lower()) then
    return base, suffix:lower()
  end
  return name
end

---Goose uses the responses API for models that reason.
---@param data table
---@return hh.ModelEvent
local function response_event(data)
  if data.type == "error" then
    return { problem = data }
  elseif data.type == "response.failed" then
    return { problem = data.response }
  end
  local usage = at(data.response or data, "usage")
  local piece = tostring(data.type):match("^response%.(.*)%.delta$")
  return {
    [RESPONSE_DELTAS[piece] or "thinking"] = piece and data.delta,
    finished = data.type == "response.completed" or data.type == "response.incomplete",
    new_calls = data.type == "response.output_item.added" and tables.find(CALL_ITEMS, at(data, "item", "type")) and {
      data.output_index,
    } or nil,
    input = at(usage, "input_tokens"),
    cached = at(usage, "input_tokens_details", "cached_tokens"),
    output = at(usage, "output_tokens"),
  }
end

---@param calls any a delta's
---@return string
local function call_text(calls)
  local pieces = {}
  for _, call in ipairs(type(calls) == "table" and calls or {}) do
    for _, field in ipairs({ "name", "arguments" }) do
      local piece = at(call, "function", field)
      table.insert(pieces, type(piece) == "string" and piece or "")
    end
  end
  return table.concat(pieces)
end

---@param calls any a delta's
---@return any[] ids of those that begin in it
local function new_calls(calls)
  return tables.map(type(calls) == "table" and calls or {}, function(call)
    return (at(call, "function", "name") or "") ~= "" and (call.id or call.index) or nil
  end)
end

---@param profile hh.Profile
---@param ask hh.AskServer
---@return table? entry the model's, in its server's listing
local function listed(profile, ask)
  local _, listing = ask("/models")
  local entries, name = tables.typed(listing, "table", "data") or {}, split_effort(profile.model)
  for _, wanted in ipairs({ name, name:match("^[^:]*") }) do -- OpenRouter lists no variant such as NAME:nitro
    for _, entry in ipairs(entries) do
      if at(entry, "id") == wanted then
        return entry
      end
    end
  end
  return not entries[2] and tables.typed(entries, "table", 1) or nil -- llama.cpp takes any name for its one model
end

---@param ask hh.AskServer
---@param path string of a listing
---@param field string
---@param pattern string
---@return boolean whether any model there has such a field
local function lists(ask, path, field, pattern)
  return tables.first(tables.typed(select(2, ask(path)), "table", "data") or {}, function(entry)
    return tostring(at(entry, field)):find(pattern)
  end) ~= nil
end

---@param profile hh.Profile
---@param ask hh.AskServer
---@return hh.ModelLimits?
local function limits(profile, ask)
  local entry = profile.url ~= OWN_URL and listed(profile, ask) or {}
  -- As OpenRouter, vLLM, Groq, Mistral and llama.cpp give it.
  local context = entry.context_length
    or entry.max_model_len
    or entry.context_window
    or entry.max_context_length
    or at(entry, "meta", "n_ctx")
  if context then
    local inputs = tables.typed(entry, "table", "architecture", "input_modalities") or {}
    return {
      context = context,
      max_tokens = at(entry, "top_provider", "max_completion_tokens") or entry.max_completion_tokens,
      vision = tables.find(inputs, "image") ~= nil or at(entry, "capabilities", "vision") == true,
    }
  end
  for _, family in ipairs(FAMILIES) do
    if profile.model:find(family[1]) then
      return family[2]
    end
  end
  return reasons(profile.model) and REASONING or nil
end

---Most compatible servers lack the responses API. A request with no input finds out, and costs nothing.
---@param profile hh.Profile
---@param ask hh.AskServer
---@return boolean
local function has_responses(profile, ask)
  return profile.url == OWN_URL
    or not tables.find(NO_SUCH_ROUTE, (ask("/responses", { model = (split_effort(profile.model)) })))
end

---@type hh.Provider|{ NO_PASSWORD: string, lists: function, split_effort: fun(name: string): string, string? }
return {
  split_effort = split_effort,
  lists = lists,
  NO_PASSWORD = NO_PASSWORD,
  model = "gpt-5.4-mini",
  key_env = "OPENAI_API_KEY",

  -- As in OpenAI's own clients, an address with a path is taken as it is.
  url = function(host)
    local url = (host or OWN_URL):gsub("/+$", "")
    if url:find("^[^/]*/*[^/]*@") then
      return nil, NO_PASSWORD
    elseif not url:find("^https?://[^/]") or url:find("[%s%c?#]") then
      local shown = url:match("^[^?]*") -- a query may hold a key
      return nil, ("the host %q must start with http:// or https://, and have no query"):format(shown)
    end
    return url:find("^https?://[^/]+$") and url .. "/v1" or url
  end,

  format = "openai",
  chat = "/v1/chat/completions",
  inference = { ["/v1/chat/completions"] = "/chat/completions", ["/v1/responses"] = "/responses" },
  listing = { ["/v1/models"] = "/models" },

  headers = function(profile)
    return { authorization = profile.key and "Bearer " .. profile.key }
  end,

  limits = limits,

  -- Only Ollama lists its models as the library's.
  cuts = function(profile, ask)
    return profile.url ~= OWN_URL and lists(ask, "/models", "owned_by", "^library$")
  end,

  dialect = function(profile, ask)
    local is_router = profile.url:find("^https://[%w.]*openrouter%.ai/")
      or profile.url ~= OWN_URL and at(listed(profile, ask), "top_provider")
    return is_router and "openrouter" or nil
  end,

  request = function(profile, system, messages)
    local model, effort = split_effort(profile.model)
    return {
      model = model,
      reasoning_effort = effort,
      [reasons(model) and "max_completion_tokens" or "max_tokens"] = profile.max_tokens,
      stream = true,
      stream_options = { include_usage = true },
      messages = tables.join({ { role = "system", content = system } }, messages),
    }
  end,

  event = function(data)
    if (data.type or data.object == "response") and not data.choices then
      return response_event(data)
    end
    local delta, finish = at(data, "choices", 1, "delta"), at(data, "choices", 1, "finish_reason")
    return {
      text = at(delta, "refusal") ~= "" and at(delta, "refusal") or at(delta, "content"),
      thinking = at(delta, "reasoning_content") or at(delta, "reasoning"),
      call = call_text(at(delta, "tool_calls")),
      new_calls = new_calls(at(delta, "tool_calls")),
      finished = (finish or "") ~= "",
      stopped_by = EARLY_ENDS[finish],
      input = at(data, "usage", "prompt_tokens"),
      cached = at(data, "usage", "prompt_tokens_details", "cached_tokens"),
      cache_write = at(data, "usage", "prompt_tokens_details", "cache_write_tokens"),
      output = at(data, "usage", "completion_tokens"),
    }
  end,

  goose = function(gate, profile, ask)
    local chat_only = reasons(profile.model) and not has_responses(profile, ask)
    -- Goose keeps to a route that is not its default. This one is absolute, so it repeats the gate's path.
    return { OPENAI_BASE_PATH = chat_only and gate:match("^%a+://[^/]*(.*)") .. "/v1/chat/completions" or nil }
  end,

  -- In chat completions opencode sends fields that models which reason refuse.
  opencode = function(_, profile, ask)
    return { HH_SDK = reasons(profile.model) and has_responses(profile, ask) and "@ai-sdk/openai" or nil }
  end,
}
