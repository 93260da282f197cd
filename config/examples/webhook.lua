-- A plugin: posts each question that nobody has answered at once to the address in HH_WEBHOOK, and then its outcome.
-- The body is JSON, and its `text` is what most chat services show. A question can hold a whole command, so choose a
-- channel that only you read. Copy this to ~/.config/hh/plugins/, or list it under `plugins` in a room file.
local hh = require("hh")
local text = require("hh.util.text")

local SECONDS = tonumber(os.getenv("HH_WEBHOOK_DELAY")) or 20 -- in which you can answer at your screen
local EXCERPT_BYTES = 500
-- An agent wrote the question, and must not be able to mention a whole channel or plant a link there.
local INERT = { ["<"] = "‹", ["["] = "［", ["@"] = "＠", ["`"] = "'" }

---@param plugin hh.Plugin
return function(plugin)
  local room, url = plugin.room, os.getenv("HH_WEBHOOK")
  local timers, posted = {}, {}

  ---@param event string
  ---@param id integer
  ---@param words string
  local function post(event, id, words)
    local answer, problem = nil, "HH_WEBHOOK is not set" ---@type table?, string?
    if url then
      answer, problem = hh.http({ url = url, json = { room = room.name, event = event, id = id, text = words } })
    end
    if not answer or answer.status >= 300 then
      local cause = answer and "status " .. answer.status or problem
      room.members[room.owner]:notice("warn", ("The webhook missed question %d: %s"):format(id, cause))
    end
  end

  plugin:on("ask", function(question)
    local id = question.id
    timers[id] = plugin:after(SECONDS, function()
      timers[id], posted[id] = nil, true
      local excerpt = text.brief(question.text, EXCERPT_BYTES):gsub("[<[@`]", INERT)
      post("ask", id, ("Question %d waits in %s: `%s`"):format(id, room.name, excerpt))
    end)
  end)

  plugin:on("answered", function(outcome)
    local id = outcome.id
    if timers[id] then
      timers[id]:cancel()
      timers[id] = nil
    elseif posted[id] then
      posted[id] = nil
      local answer = outcome.by and ("%s said %s"):format(outcome.by, outcome.yes and "yes" or "no")
      post("answered", id, ("Question %d in %s is closed: %s."):format(id, room.name, answer or "nobody answered"))
    end
  end)
end
