-- What a plugin is handed. All that it registers is recorded, so that unloading undoes it.
local Commands = require("hh.room.commands")
local counts = require("hh.async.counts")
local events = require("hh.room.events")
local fiber = require("hh.async.fiber")
local log = require("hh.util.log")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")

local HANDLERS_AT_ONCE = 1000
local DEEPEST = 8 -- handlers set off by handlers

local depth = 0

---@class hh.Plugin
---@field room hh.RoomHandle
---@field store table plain data that survives a reload and a restart
---@field log fun(format: string, ...: any) writes to the debug log of --verbose
---@field file? string the user's file that it came from
---@field private inner hh.Room the room itself, of which `room` is the handle
---@field private kept hh.PluginStore
---@field private unsaved? string why the last save failed
---@field private scope hh.Fiber
---@field private undo function[]
---@field private handlers integer running now
local Plugin = {}

Plugin.COMMAND = schema.record(tables.merge(Commands.TRAITS, { name = schema.string, run = schema.callable }))

---@class hh.PluginOrigin
---@field name string
---@field file? string
---@field store hh.PluginStore shared with the earlier versions of this plugin

---@param room hh.Room
---@param handle hh.RoomHandle
---@param origin hh.PluginOrigin
---@return hh.Plugin
function Plugin.new(room, handle, origin)
  local self = {
    room = handle,
    file = origin.file,
    log = log.new("plugin " .. (origin.name:match("([^/]*)%.lua$") or origin.name)),
    inner = room,
    kept = origin.store,
    scope = fiber.scope(room.scope),
    undo = {},
    handlers = 0,
  }
  return setmetatable(self, {
    __index = function(_, key)
      return key == "store" and origin.store:open() or Plugin[key]
    end,
    __newindex = function(_, key, value)
      if key == "store" then
        error("plugin.store cannot be replaced; set its fields", 2)
      end
      rawset(self, key, value)
    end,
  })
end

---Writes `store` to its file now. That also happens after each command, handler and timer, and at the unload.
function Plugin:save()
  local problem = self.kept:save()
  if problem and problem ~= self.unsaved then
    self.inner:tell_owner("error", ("%s: %s"):format(self.file or "the room file", problem))
  end
  self.unsaved = problem
end

---@private
---@param fn function
---@return function the same, followed by a save
function Plugin:saving(fn)
  return function(...)
    local _ <close> = fiber.defer(function()
      self:save()
    end)
    return fn(...)
  end
end

---Runs `fn` when the plugin is unloaded or the room closes.
---@param fn function
function Plugin:on_unload(fn)
  table.insert(self.undo, fn)
end

---Adds a slash command, which hides any other of that name.
---@param command hh.Command
function Plugin:command(command)
  local problem = schema.check(Plugin.COMMAND, command, "plugin:command") or Commands.fault(command)
  if problem then
    error(problem, 2)
  end
  local own = { room = self.room, file = self.file, run = self:saving(command.run) }
  self:on_unload(self.inner.commands:add(tables.merge(command, own)))
end

---Adds a verb, which hides any other of that name.
---@param name string such as "roll" or "dice.roll"
---@param verb hh.Verb
function Plugin:verb(name, verb)
  local run = tables.typed(verb, "function", "run")
  self:on_unload(self.inner.verbs:add(name, tables.merge(verb, { run = run and self:saving(run) }), self.file))
end

---Gives every agent a tool, which runs here on the host.
---@param tool hh.PluginTool
function Plugin:tool(tool)
  local run = tables.typed(tool, "function", "run")
  local remove, problem =
    self.inner.tools:add_for_plugin(run and tables.merge(tool, { run = self:saving(run) }) or tool)
  self:on_unload(remove or error(problem, 2))
end

---Calls `handler` for each event of that name, in a fiber of its own, so it may wait.
---@param event string
---@param handler function
---@overload fun(self: hh.Plugin, event: "message", handler: fun(event: hh.MessageEvent))
---@overload fun(self: hh.Plugin, event: "notice", handler: fun(event: hh.NoticeEvent))
---@overload fun(self: hh.Plugin, event: "join"|"leave", handler: fun(event: hh.MemberEvent))
---@overload fun(self: hh.Plugin, event: "grant"|"revoke", handler: fun(event: hh.RightEvent))
---@overload fun(self: hh.Plugin, event: "sandbox", handler: fun(event: hh.SandboxEvent))
---@overload fun(self: hh.Plugin, event: "task", handler: fun(event: hh.TaskEvent))
---@overload fun(self: hh.Plugin, event: "step", handler: fun(event: hh.StepEvent))
---@overload fun(self: hh.Plugin, event: "done", handler: fun(event: hh.DoneEvent))
---@overload fun(self: hh.Plugin, event: "egress", handler: fun(event: hh.EgressEvent))
---@overload fun(self: hh.Plugin, event: "ask", handler: fun(event: hh.QuestionEvent))
---@overload fun(self: hh.Plugin, event: "answered", handler: fun(event: hh.AnsweredEvent))
---@overload fun(self: hh.Plugin, event: "decision", handler: fun(event: hh.Decision))
function Plugin:on(event, handler)
  events.check(event, events.FOR_PLUGINS)
  local run = self:saving(handler)
  local subscription = self.inner.events:on(event, function(...)
    assert(self.handlers < HANDLERS_AT_ONCE, "too many of a plugin's event handlers are still running")
    if depth >= DEEPEST then
      error(("%s: handlers of %q set each other off without end"):format(self.file or "the room file", event), 0)
    end
    depth = depth + 1
    self.scope:start(function(...)
      local _ <close> = counts.hold(self, "handlers")
      run(...)
    end, ...)
    depth = depth - 1
  end)
  self:on_unload(subscription.close)
end

---Runs `fn` in a fiber, until it returns or the plugin is unloaded.
---@param fn function
---@param ... any
---@return hh.Fiber
function Plugin:spawn(fn, ...)
  return self.scope:spawn(self:saving(fn), ...)
end

---@param seconds number
---@param fn function
---@return hh.Fiber timer cancel it to call it off
function Plugin:after(seconds, fn)
  return self:spawn(function()
    fiber.sleep(seconds)
    fn()
  end)
end

---@param seconds number
---@param fn function
---@return hh.Fiber timer
function Plugin:every(seconds, fn)
  return self:spawn(function()
    while true do
      fiber.sleep(seconds)
      fn()
      self:save()
    end
  end)
end

function Plugin:close()
  self.scope:cancel()
  while self.undo[1] do
    fiber.guard(table.remove(self.undo))
  end
  self:save()
end

return Plugin
