-- What a request to the model gate may hold: the fields, content, items and tools that are known to stay between
-- the agent and its one model. Anything else may have the provider fetch an address, run a tool of its own, use
-- another model or read what the account has stored.
--
-- One list serves chat completions, OpenAI's responses and Anthropic's messages.
local frame = require("hh.core.frame")
local text = require("hh.util.text")

---@alias hh.RequestRule fun(value: any): string? what in it may not pass

---@type hh.RequestRule
local function anything() end

---@param name any
---@return string
local function quoted(name)
  return frame.encode(text.brief(tostring(name), 40))
end

---@param plain string the names of fields that may hold anything
---@param ruled? table<string, hh.RequestRule> the others
---@return hh.RequestRule
local function fields(plain, ruled)
  local rules = ruled or {}
  for name in plain:gmatch("%S+") do
    rules[name] = anything
  end
  return function(object)
    if type(object) ~= "table" then
      return "a plain value in place of an object"
    end
    for name, value in pairs(object) do
      local fault = value ~= frame.null and (not rules[name] and "the field " .. quoted(name) or rules[name](value))
      if fault then
        return fault
      end
    end
  end
end

---@param noun string
---@param by_type table<string, hh.RequestRule>
---@param usual? string the type of one that names none
---@return hh.RequestRule
local function one_of(noun, by_type, usual)
  return function(object)
    if type(object) ~= "table" then
      return nil -- plain text
    end
    local kind = object.type or usual
    if not by_type[kind] then
      return ("%s of the type %s"):format(noun, quoted(kind))
    end
    return by_type[kind](object)
  end
end

---@param rule hh.RequestRule
---@return hh.RequestRule for a list of those, or a single one
local function each(rule)
  return function(list)
    local is_list = type(list) == "table" and (list[1] ~= nil or next(list) == nil)
    for _, item in ipairs(is_list and list or { list }) do
      local fault = rule(item)
      if fault then
        return fault
      end
    end
  end
end

---A data URL, or bare base64, in which no address can be written.
---@type hh.RequestRule
local function inline(data)
  if type(data) ~= "string" or not (data:find("^data:") or data:find("^[%w+/=\n]*$")) then
    return "a file that is not inline"
  end
end

local linked = fields("detail", { url = inline })

---@type hh.RequestRule
local function image(value)
  return (type(value) == "table" and linked or inline)(value)
end

local PARTS, TOOLS = {}, {} -- these hold themselves
local content = each(one_of("content", PARTS))
local tools = each(one_of("a tool", TOOLS, "function"))

local source = one_of("a source", {
  base64 = fields("type media_type", { data = inline }),
  text = fields("type media_type data"),
  content = fields("type", { content = content }),
})

---@type hh.RequestRule
local function attached(value)
  return (type(value) == "table" and source or inline)(value)
end

local PART = "type cache_control prompt_cache_breakpoint "
for _, kind in ipairs({ "text", "input_text", "output_text", "summary_text", "reasoning_text" }) do
  PARTS[kind] = fields(PART .. "text citations annotations logprobs")
end
PARTS.refusal = fields(PART .. "refusal")
PARTS.thinking = fields(PART .. "thinking signature")
PARTS.redacted_thinking = fields(PART .. "data")
PARTS.image = fields(PART, { source = attached })
PARTS.document = fields(PART .. "title context citations", { source = attached })
PARTS.image_url = fields(PART, { image_url = image })
PARTS.input_image = fields(PART .. "detail", { image_url = image })
PARTS.input_audio = fields(PART, { input_audio = fields("format", { data = inline }) })
PARTS.file = fields(PART, { file = fields("filename", { file_data = inline }) })
PARTS.input_file = fields(PART .. "filename detail", { file_data = inline })
PARTS.tool_use = fields(PART .. "id name input caller")
PARTS.tool_result = fields(PART .. "tool_use_id is_error", { content = content })
PARTS.tool_reference = fields(PART .. "tool_name")

local TOOL = "type name description strict defer_loading cache_control eager_input_streaming input_examples "
TOOLS["function"] = fields(TOOL .. "function parameters input_schema output_schema")
TOOLS.custom = fields(TOOL .. "custom format input_schema")
TOOLS.namespace = fields(TOOL, { tools = tools })
local tool_search = fields(TOOL .. "execution parameters")
function TOOLS.tool_search(tool)
  return tool.execution ~= "client" and "a tool search that the provider runs" or tool_search(tool)
end

local ITEM = "type id status call_id name namespace metadata internal_chat_message_metadata_passthrough "
local MESSAGE = "role phase refusal annotations cache_control tool_calls tool_call_id function_call extra_content "
  .. "reasoning reasoning_content reasoning_details output_config"
local message = fields(ITEM .. MESSAGE, { content = content })

local items = each(one_of("an item", {
  message = function(item)
    return not item.role and "a stored item" or message(item) -- an id alone refers to one
  end,
  reasoning = fields(ITEM .. "encrypted_content format signature", { summary = content, content = content }),
  compaction = fields(ITEM .. "encrypted_content"),
  function_call = fields(ITEM .. "arguments"),
  function_call_output = fields(ITEM, { output = content }),
  custom_tool_call = fields(ITEM .. "input"),
  custom_tool_call_output = fields(ITEM, { output = content }),
  tool_search_call = fields(ITEM .. "execution arguments"),
  tool_search_output = fields(ITEM .. "execution", { tools = tools }),
  additional_tools = fields(ITEM .. "role", { tools = tools }),
}, "message"))

local SETTINGS = [[
  model stream stream_options n seed stop stop_sequences max_tokens max_completion_tokens max_output_tokens
  temperature top_p top_k min_p frequency_penalty presence_penalty repetition_penalty logit_bias logprobs top_logprobs
  reasoning reasoning_effort thinking think enable_thinking verbosity text response_format output_config options
  parallel_tool_calls context_management truncation include store service_tier usage
  cache_control prompt_cache_key prompt_cache_retention prompt_cache_options
  user safety_identifier metadata client_metadata
]]

local choice = fields("type name function disable_parallel_tool_use")

return fields(SETTINGS, {
  system = content,
  instructions = items,
  messages = items,
  input = items,
  tools = tools,
  tool_choice = one_of(
    "a tool choice",
    { auto = choice, any = choice, none = choice, tool = choice, ["function"] = choice }
  ),
})
