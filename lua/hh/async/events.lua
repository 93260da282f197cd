-- Named events with removable listeners. Listeners run at once and must not wait.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

---@class hh.Events
---@field private listeners table<string, function[]>
local Events = {}
Events.__index = Events

---@class hh.Closable
---@field close fun(self?: any)

---@return hh.Events
function Events.new()
  return setmetatable({ listeners = {} }, Events)
end

---@param name string
---@param listener function
---@return hh.Closable subscription
function Events:on(name, listener)
  -- The lists are replaced, never changed, so that a listener may come or go during an emit.
  self.listeners[name] = tables.join(self.listeners[name] or {}, { listener })
  local function close()
    self.listeners[name] = tables.without(self.listeners[name], listener)
  end
  return setmetatable({ close = close }, { __close = close })
end

---A listener's error is reported, and the others still run.
---@param name string
---@param ... any
function Events:emit(name, ...)
  local listeners = self.listeners[name]
  if not listeners then
    return
  end
  for index = 1, #listeners do
    fiber.guard(listeners[index], ...)
  end
end

---Waits for the next event of that name which `accept` likes.
---@param name string
---@param accept? fun(...): any
---@return any ... the event's values
function Events:wait(name, accept)
  return fiber.wait(function(wake)
    return self:on(name, function(...)
      if not accept or accept(...) then
        wake(...)
      end
    end).close
  end)
end

return Events
