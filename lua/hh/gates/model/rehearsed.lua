-- A provider that answers by itself, as `rehearsal` does, sees each task begin with no history, whichever
-- harness runs it. What a kept conversation had before the task is set apart, under `earlier`.
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")

---@param message any
---@return string
local function words_of(message)
  local parts = tables.map(tables.typed(message, "table", "content") or {}, function(part)
    return tables.typed(part, "string", "text")
  end)
  return tables.typed(message, "string", "content") or table.concat(parts, "\n")
end

---@param body string a chat request
---@param task string as it was typed
---@return string body
return function(body, task)
  local request = frame.decode(body)
  local messages, start = tables.typed(request, "table", "messages") or {}, 1
  for index, message in ipairs(messages) do
    if tables.at(message, "role") == "user" and words_of(message):find("Task: " .. task, 1, true) then
      start = index
    end
  end
  request.messages, request.earlier = {}, {}
  for index, message in ipairs(messages) do
    local is_earlier = index < start and tables.at(message, "role") ~= "system"
    table.insert(is_earlier and request.earlier or request.messages, message)
  end
  return frame.encode(request)
end
