-- Mends a stream of chat completions in which the model wrote its tool calls as text, because its
-- server does not know its markup. They become real calls, and the markup never reaches chat:
--
--   <function=shell><parameter=command>ls</parameter></function>
--   <tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>
local CallBounds = require("hh.model.call_bounds")
local Thoughts = require("hh.model.thoughts")
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.at

local OPENINGS = { "<tool_call>", "<function=" }
local PYTHON = { True = "true", False = "false" } -- as some models spell them
local MOST_CALLS = 64

---By name, each tool's parameters that are not text.
---@alias hh.OfferedTools table<string, table<string, true>>

---@class hh.TextCalls
---@field broken? boolean the reply had markup that is no whole call
---@field private tools hh.OfferedTools
---@field private thoughts hh.Thoughts
---@field private quoted boolean after an odd number of backticks, where markup is only talked about
---@field private held string what may be the start of an opening
---@field private markup? string[] all from the first opening on
---@field private has_calls? boolean the server made calls of its own
---@field private last? table the latest chunk that was decoded, as a pattern for ours
local TextCalls = {}
TextCalls.__index = TextCalls

---@param tools hh.OfferedTools
---@return hh.TextCalls
function TextCalls.new(tools)
  return setmetatable({ tools = tools, thoughts = Thoughts.new(function() end), quoted = false, held = "" }, TextCalls)
end

---@private
---@param prose string that is let through
function TextCalls:pass(prose)
  self.thoughts:feed(prose)
  self.quoted = self.quoted ~= (select(2, prose:gsub("`", "")) % 2 == 1)
end

---@private
---@param delta string
---@return string prose the part that is surely not markup
function TextCalls:sift(delta)
  if self.markup then
    table.insert(self.markup, delta)
    return ""
  end
  local input, passed = self.held .. delta, 1
  self.held = ""
  for start in input:gmatch("()<") do
    ---@cast start +integer, -string
    self:pass(input:sub(passed, start - 1))
    passed = start
    for _, opening in ipairs((self.quoted or self.thoughts:inside()) and {} or OPENINGS) do
      local piece = input:sub(start, start + #opening - 1)
      if piece == opening then
        self.markup = { input:sub(start) }
        return input:sub(1, start - 1)
      elseif piece == opening:sub(1, #piece) then
        self.held = piece
        return input:sub(1, start - 1)
      end
    end
  end
  self:pass(input:sub(passed))
  return input
end

---@private
---@param markup string
---@param from integer just after "<function=NAME>"
---@param name string
---@return table? arguments
---@return integer? after
function TextCalls:read_parameters(markup, from, name)
  local arguments = frame.object()
  while true do
    local key, first = markup:match("^%s*<parameter=([%w_.-]+)>()", from)
    if not key then
      local after = markup:match("^%s*</function>()", from)
      return after and arguments, after
    end
    local last, stop = markup:find("</parameter>", first, true)
    if not last then
      return nil
    end
    local value = markup:sub(first, last - 1):gsub("^\r?\n", ""):gsub("\r?\n$", "")
    local decoded = nil
    if at(self.tools, name, key) then
      decoded = frame.decode(PYTHON[value] or value)
    end
    arguments[key], from = decoded == nil and value or decoded, stop + 1
  end
end

---@private
---@param markup string
---@param from integer
---@return table? call `{ name, arguments }`
---@return integer? after
function TextCalls:read_call(markup, from)
  local inside = markup:match("^%s*<tool_call>()", from)
  local name, first = markup:match("^%s*<function=([%w_.-]+)>()", inside or from)
  if name then
    local arguments, after = self:read_parameters(markup, first, name)
    return arguments and { name = name, arguments = arguments },
      after and markup:match("^%s*</tool_call>()", after) or after
  elseif inside then
    local last, stop = markup:find("</tool_call>", inside, true)
    local call = frame.decode(markup:sub(inside, last and last - 1), true)
    if type(at(call, "name")) == "string" and type(call.arguments) == "table" then
      return call, (stop or #markup) + 1
    end
  end
end

---@private
---@return table? delta what the end of the reply adds
function TextCalls:finish()
  local markup, held = self.markup and table.concat(self.markup), self.held
  self.markup, self.held = nil, ""
  if not markup then
    return held ~= "" and { content = held } or nil
  elseif self.has_calls then
    return nil
  end
  local calls, prose, from = {}, {}, 1 ---@type table[], string[], integer?
  while from do
    local call, after = self:read_call(markup, from)
    local encodable, arguments = pcall(frame.encode, call and call.arguments)
    if not (call and encodable) or #calls == MOST_CALLS or CallBounds.new():see({ call = arguments }) then
      self.broken = true
      return nil
    end
    local made = { name = call.name, arguments = arguments }
    table.insert(calls, { index = #calls, id = "call_" .. text.token(8), type = "function", ["function"] = made })
    local first, second = markup:find(OPENINGS[1], after, true), markup:find(OPENINGS[2], after, true)
    from = first and second and math.min(first, second) or first or second
    table.insert(prose, markup:sub(after --[[@as integer]], from and from - 1))
  end
  return { content = table.concat(prose):match("%S.*"), tool_calls = calls }
end

---@private
---@param delta table
---@param finish_reason? string
---@return string event
function TextCalls:event(delta, finish_reason)
  local chunk = tables.merge(self.last, { choices = { { index = 0, delta = delta, finish_reason = finish_reason } } })
  chunk.usage = nil
  return ("data: %s\n\n"):format(frame.encode(chunk))
end

---@param line string of the stream
---@return string lines to send in its place
function TextCalls:mend(line)
  local payload = line:match("^data:%s*(.*)$")
  local chunk = payload and frame.decode(payload)
  local choice = at(chunk, "choices", 1)
  if type(choice) ~= "table" and payload ~= "[DONE]" then
    return line
  elseif not choice then
    local added = self:finish()
    return added and self:event(added, added.tool_calls and "tool_calls") .. line or line
  end
  self.last, self.has_calls = chunk, self.has_calls or at(choice, "delta", "tool_calls", 1) ~= nil
  local content = at(choice, "delta", "content")
  local prose = type(content) == "string" and self:sift(content) or content
  local added = (choice.finish_reason or "") ~= "" and self:finish()
  if prose ~= content then
    choice.delta.content = prose
  elseif not added then
    return line
  end
  if not added then
    return "data: " .. frame.encode(chunk)
  end
  local before = type(choice.delta) == "table" and next(choice.delta) and self:event(choice.delta) or ""
  if added.content then
    before = before .. self:event({ content = added.content })
  end
  if added.tool_calls then
    before = before .. self:event({ role = "assistant", tool_calls = added.tool_calls })
  end
  choice.delta, choice.finish_reason = frame.object(), added.tool_calls and "tool_calls" or choice.finish_reason
  return before .. "data: " .. frame.encode(chunk)
end

return TextCalls
