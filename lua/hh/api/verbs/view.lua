-- Gives a script's seat, or a plugin's room, a method for each verb.
local options = require("hh.util.options")
local tables = require("hh.util.tables")

---@alias hh.Invoke fun(name: string, ...: any): ...any

---What a view needs to know of a verb. It travels in the `verbs` frame.
---@class hh.ListedVerb
---@field name string
---@field count integer of its arguments
---@field options? string[] the keys of the last
---@field otherwise? table

local view = {}

local Group = {} -- marks the tables that are a view's own, so that no verb is put into a seat's `status`

---@param verb hh.DeclaredVerb
---@return hh.ListedVerb
function view.describe(verb)
  return { name = verb.name, count = #verb.arguments, options = verb.options, otherwise = verb.otherwise }
end

---@param target table what it has already stays, such as a seat's own `say`
---@param verbs hh.ListedVerb[]
---@param invoke hh.Invoke
function view.attach(target, verbs, invoke)
  for _, verb in ipairs(verbs) do
    local group, name = verb.name:match("^(.*)%.(.*)$")
    local function method(_, ...)
      if verb.options then
        options.check((select(verb.count, ...)), verb.options, name or verb.name)
      end
      if not verb.otherwise then
        return invoke(verb.name, ...)
      end
      local result, problem = invoke(verb.name, ...)
      return result or tables.merge(verb.otherwise, { text = problem })
    end
    if group then
      target[group] = target[group] or setmetatable({}, Group)
      if getmetatable(target[group]) == Group then
        target[group][name] = method
      end
    else
      target[verb.name] = target[verb.name] or method
    end
  end
end

return view
