-- Chat completions through OpenRouter. A model's `reasoning_details` must go back with the calls that followed them,
-- and Claude caches a prompt only if it is asked to. Agents that take the server for OpenAI's do neither.
local Stream = require("hh.async.stream")
local frame = require("hh.core.frame")
local lpeg = require("lpeg")
local tables = require("hh.util.tables")

local at = tables.typed

local LINE_BYTES, KEPT_BYTES = 4 * 1024 * 1024, 4 * 1024 * 1024
local STREAMED = { ["reasoning.text"] = "text", ["reasoning.summary"] = "summary" } -- the field that comes in pieces

-- Puts before each list of calls the reasoning that is kept under its first id.
local OPENING, ID = lpeg.P('"tool_calls":'), '"id":' * lpeg.P(" ") ^ -1 * '"' * lpeg.C((1 - lpeg.P('"')) ^ 0)
local FIRST = lpeg.C(OPENING * (1 - OPENING - ID) ^ 0 * ID)
  * lpeg.Carg(1)
  / function(start, id, reasoning)
    return reasoning[id] and ('"reasoning_details":%s,%s'):format(reasoning[id], start) or start
  end
local CALLS = lpeg.Cs((FIRST + 1) ^ 0)

local openrouter = {}

---For each agent, the reasoning before its latest calls, as JSON. The oldest is first.
---@type table<hh.Profile, { bytes: integer, [integer]: { call: string, details: string } }>
local kept = setmetatable({}, { __mode = "k" })

---@param profile hh.Profile
---@return table
function openrouter.settings(profile)
  local reasoning = {}
  for _, entry in ipairs(kept[profile] or {}) do
    reasoning[entry.call] = entry.details
  end
  return { reasoning = reasoning, is_claude = profile.model:find("^~?anthropic/") ~= nil }
end

---It adds to the text. Decoding it would reorder its keys, and the cache would then never match.
---@param body string
---@param settings { reasoning: table<string, string>, is_claude: boolean }
---@return string
function openrouter.rewrite(body, settings)
  if not body:find('"reasoning_details":', 1, true) then -- or else the agent sends them itself
    body = CALLS:match(body, 1, settings.reasoning)
  end
  if settings.is_claude and not body:find('"cache_control":', 1, true) then -- Claude takes only four such marks
    body = body:gsub("{", '{"cache_control":{"type":"ephemeral"},', 1)
  end
  return body
end

---@param details table[] so far
---@param piece table
local function add(details, piece)
  local last, field = details[#details], STREAMED[piece.type]
  if not (field and last and last.type == piece.type and last.index == piece.index) then
    return table.insert(details, piece)
  end
  local whole = (at(last, "string", field) or "") .. (at(piece, "string", field) or "")
  for key, value in pairs(piece) do
    last[key] = value ~= "" and value or last[key]
  end
  last[field] = whole
end

---@param profile hh.Profile
---@param call string the id of the reply's first
---@param details string
local function keep(profile, call, details)
  local list = kept[profile] or { bytes = 0 }
  table.insert(list, { call = call, details = details })
  kept[profile], list.bytes = list, list.bytes + #call + #details
  while list.bytes > KEPT_BYTES do
    local oldest = table.remove(list, 1)
    list.bytes = list.bytes - #oldest.call - #oldest.details
  end
end

---@param profile hh.Profile
---@param response hh.Response
---@return hh.Response the same, which is read on its way
function openrouter.reply(profile, response)
  local source, details, call = response.body, {}, nil
  local function remember()
    if call and details[1] then
      keep(profile, call, frame.encode(details))
      details = {}
    end
  end
  local body = Stream.from(function()
    local line, problem = source:line(LINE_BYTES)
    if not line or line:find("^data: ?%[DONE%]") then
      remember()
    elseif line:find('"reasoning_details"', 1, true) or not call and line:find('"tool_calls"', 1, true) then
      local choice = tables.at(frame.decode((line:gsub("^data:", ""))), "choices", 1)
      local said = at(choice, "table", "delta") or at(choice, "table", "message")
      call = call or at(said, "string", "tool_calls", 1, "id")
      for _, piece in ipairs(at(said, "table", "reasoning_details") or {}) do
        add(details, type(piece) == "table" and piece or frame.object())
      end
    end
    return line and line .. "\n", problem
  end, function()
    source:close()
  end)
  return tables.merge(response, { body = body })
end

return openrouter
