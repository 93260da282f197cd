-- Anthropic's messages API.
local at = require("hh.util.tables").at
local openai = require("hh.providers.openai")

local REPLY_TOKENS = 8192 -- for a model whose server does not give its limit
local EARLY_ENDS = {
  max_tokens = "its length limit",
  refusal = "the provider's filter",
  model_context_window_exceeded = "a full context",
}

---Tokens that were written to the cache or read from it are reported apart from the rest.
---@param usage any
---@return number
local function input_tokens(usage)
  local sum = 0
  for _, field in ipairs({ "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens" }) do
    sum = sum + (tonumber(at(usage, field) or 0) or 0)
  end
  return sum
end

---@type hh.Provider
return {
  model = "claude-sonnet-5",
  key_env = "ANTHROPIC_API_KEY",

  url = function(host)
    local url, problem = openai.url(host or "https://api.anthropic.com")
    return url and (url:gsub("/v1$", "")), problem
  end,

  format = "anthropic",
  chat = "/v1/messages",
  inference = { ["/v1/messages"] = "/v1/messages" },
  listing = { ["/v1/models"] = "/v1/models" },
  passes = { "anthropic-beta" }, -- it turns on fields that agents send for some models

  headers = function(profile)
    return { ["x-api-key"] = profile.key, ["anthropic-version"] = "2023-06-01" }
  end,

  limits = function(profile, ask)
    local _, known = ask("/v1/models/" .. profile.model:gsub("[^%w._:@-]", "_"))
    local sees = at(known, "capabilities", "image_input", "supported")
    return {
      context = at(known, "max_input_tokens"),
      max_tokens = at(known, "max_tokens"),
      vision = sees == true or sees == nil and profile.model:find("claude") ~= nil,
    }
  end,

  request = function(profile, system, messages)
    return {
      model = profile.model,
      stream = true,
      max_tokens = profile.max_tokens or REPLY_TOKENS,
      system = system,
      messages = messages,
    }
  end,

  event = function(data)
    local usage = at(data.message or data, "usage")
    return {
      text = at(data, "delta", "text"),
      thinking = at(data, "delta", "thinking"),
      call = at(data, "delta", "partial_json"),
      new_calls = at(data, "content_block", "type") == "tool_use" and { data.index } or nil,
      finished = data.type == "message_stop",
      stopped_by = EARLY_ENDS[at(data, "delta", "stop_reason")],
      input = input_tokens(usage),
      cached = at(usage, "cache_read_input_tokens"),
      cache_write = at(usage, "cache_creation_input_tokens"),
      output = at(usage, "output_tokens"),
    }
  end,
}
