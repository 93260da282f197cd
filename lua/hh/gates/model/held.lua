-- Holds back the tool calls in a model's reply until each has been judged, for an agent that cannot be trusted to ask.
-- A refused call reaches the agent under a name that no tool has. Taking it out would break what is signed or
-- numbered around it, and this way the model still gets an answer to it.
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local REFUSED = "refused_by_hh"
local SIGNS = { '"tool_calls"', '"tool_use"', '_call"' } -- one is in the first event of any call

---A call as the model made it.
---@class hh.ModelsCall
---@field id string
---@field name string
---@field arguments? table nil if they are no JSON object
---@field is_twin? boolean an earlier call of this reply has its id

---Gives true to let a call through. With false it may give the name that the model is to see the call under.
---@alias hh.Hold fun(call: hh.ModelsCall): boolean?, string?

---@class hh.HeldCall
---@field id? string
---@field name string
---@field pieces string[] of its arguments
---@field whole? any its arguments, where one event has them all
---@field named table[] each object of the reply that has its name

---@class hh.Held
---@field private lines (string|table)[] from the first call on; an event that has part of a call is decoded
---@field private calls hh.HeldCall[]
---@field private slots table<any, hh.HeldCall> by what the stream numbers them with
local Held = {}
Held.__index = Held

---@return hh.Held
function Held.new()
  return setmetatable({ lines = {}, calls = {}, slots = {} }, Held)
end

---@private
---@param slot any
---@param id string?
---@param named any the object that may have its name
---@return hh.HeldCall
function Held:call_in(slot, id, named)
  local call = self.slots[slot]
  id = id ~= "" and id or nil
  if not call or id and call.id and id ~= call.id then -- some servers give every call the same number
    call = { name = "", pieces = {}, named = {} }
    self.slots[slot] = call
    table.insert(self.calls, call)
  end
  call.id = call.id or id
  if (at(named, "string", "name") or "") ~= "" then
    call.name = call.named[1] and call.name or named.name
    table.insert(call.named, named)
  end
  return call
end

---@private
---@param data table an event of chat completions, or a whole reply
---@return boolean? has_call
function Held:read_chat(data)
  local found
  for _, choice in ipairs(at(data, "table", "choices") or {}) do
    local parts = at(choice, "table", "delta", "tool_calls") or at(choice, "table", "message", "tool_calls")
    for index, part in ipairs(parts or {}) do
      local slot = at(part, "number", "index") or index - 1
      local call = self:call_in(slot, at(part, "string", "id"), at(part, "table", "function"))
      table.insert(call.pieces, at(part, "string", "function", "arguments") or "")
      call.whole, found = at(part, "table", "function", "arguments") or call.whole, true
    end
  end
  return found
end

---@private
---@param data table an event of Anthropic's messages, or a whole reply
---@return boolean? has_call
function Held:read_messages(data)
  local found
  for index, block in ipairs(at(data, "table", "content") or { data.content_block }) do
    if at(block, "string", "type") == "tool_use" then
      self:call_in(data.index or index, at(block, "string", "id"), block).whole, found = block.input, true
    end
  end
  local call, piece = self.slots[data.index], at(data, "string", "delta", "partial_json")
  if call and piece then
    table.insert(call.pieces, piece)
  end
  return found
end

---The last word on a call's arguments is in its finished item, and agents go by that.
---@private
---@param data table an event of the responses API, or a whole reply
---@return boolean? has_call
function Held:read_responses(data)
  local found
  for index, item in ipairs(at(data.response or data, "table", "output") or { data.item }) do
    if (at(item, "string", "type") or ""):find("_call$") then
      local id = at(item, "string", "call_id")
      local call = self:call_in(at(item, "string", "id") or data.output_index or index - 1, id, item)
      call.whole, found = item.input and { input = item.input } or item.arguments, true
    end
  end
  return found
end

---@private
---@param json string
---@return table? data if it has part of a call
---@return boolean is_unreadable by hh, though the agent might find a call in it
function Held:read(json)
  local data = frame.decode(json, true)
  if type(data) ~= "table" then
    return nil, json:find("{", 1, true) ~= nil
  end
  return (self:read_chat(data) or self:read_messages(data) or self:read_responses(data)) and data or nil, false
end

---@param line string of a stream
---@return boolean kept it is not to be sent yet, or at all
function Held:keep(line)
  local json, data, is_unreadable = line:match("^data:(.*)$"), nil, false
  if json and (self.lines[1] or text.fits(json, SIGNS)) then
    data, is_unreadable = self:read(json)
  end
  if not is_unreadable and (data or self.lines[1]) then
    table.insert(self.lines, data or line)
  end
  return is_unreadable or self:has_lines()
end

---@return boolean
function Held:has_lines()
  return self.lines[1] ~= nil
end

---@param call hh.HeldCall
---@return table? arguments
local function arguments_of(call)
  local given = table.concat(call.pieces)
  local arguments = given:find("%S") and given or call.whole or "{}"
  if type(arguments) ~= "string" then
    arguments = frame.encode(arguments) -- to lose its nulls
  end
  return arguments:find("^%s*{") and frame.decode(arguments) or nil
end

---@private
---@param hold hh.Hold
function Held:judge(hold)
  local ids = {}
  for _, call in ipairs(self.calls) do
    local id = call.id or ("call_" .. text.token(8))
    local yes, name = hold({ id = id, name = call.name, arguments = arguments_of(call), is_twin = ids[id] })
    ids[id] = true
    for _, named in ipairs(call.named) do
      named.name = yes and call.name or name or REFUSED
    end
  end
end

---Waits for the answers.
---@param hold hh.Hold
---@return string lines that were kept
function Held:release(hold)
  self:judge(hold)
  local lines = tables.map(self.lines, function(line)
    return type(line) == "table" and "data: " .. frame.encode(line) or line
  end)
  return table.concat(lines, "\n")
end

---The same for a reply that is no stream.
---@param json string
---@param hold hh.Hold
---@return string
function Held:release_whole(json, hold)
  local data, is_unreadable = self:read(json)
  self:judge(hold)
  return is_unreadable and "" or data and frame.encode(data) or json
end

return Held
