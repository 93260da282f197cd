-- Prints the reference of a room's verbs from their declarations: as a page, or as types for an editor.
--
--   build/hh run --builtin tools/plugin-reference.lua >docs/plugin-api.md
--   build/hh run --builtin tools/plugin-reference.lua types >lua/hh/api/types.lua
local Seat = require("hh.api.seat")
local arguments = require("hh.api.verbs.arguments")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

local LUA_TYPES = { text = "string", port = "integer", task = "integer|hh.TaskResult" }
LUA_TYPES['task|"all"'] = LUA_TYPES.task .. '|"all"'

local room <close> = hh.room()
local groups = {} ---@type table<string, hh.DeclaredVerb[]> the room's own are under ""
for _, listed in ipairs(room.room.verbs:list()) do
  local group = listed.name:match("^(.*)%.") or ""
  groups[group] = tables.join(groups[group] or {}, { room.room.verbs:get(listed.name) })
end

---@param verb hh.DeclaredVerb
---@return hh.Argument[]
local function results_of(verb)
  local declared = type(verb.returns) == "table" and verb.returns or { verb.returns }
  local can_fail = #declared == 1 and arguments.declare(declared[1]).optional
  return tables.map(tables.join(declared, { can_fail and "problem?: string" or nil }), arguments.declare)
end

---@param argument hh.Argument
---@return string
local function typed(argument)
  return ("%s%s: %s"):format(argument.name, argument.optional and "?" or "", LUA_TYPES[argument.type] or argument.type)
end

---@param group string
---@return string
local function class_of(group)
  return ("hh.%sHandle"):format(group:gsub("^%l", string.upper))
end

---@param verb hh.DeclaredVerb
local function print_field(verb)
  local results = tables.map(results_of(verb), function(result)
    return (LUA_TYPES[result.type] or result.type) .. (result.optional and "?" or "")
  end)
  local takes = table.concat(tables.join({ "self" }, tables.map(verb.arguments, typed)), ", ")
  local signature = ("(fun(%s)%s)"):format(takes, results[1] and ": " .. table.concat(results, ", ") or "")
  print(table.concat({ "---@field", verb.name:match("[^.]*$"), signature, verb.summary }, " "))
end

local function print_types()
  print("---@meta\n-- Generated: build/hh run --builtin tools/plugin-reference.lua types >lua/hh/api/types.lua")
  print("\n---@class hh.SeatVerbs")
  for _, group in ipairs(tables.without(tables.keys(groups), "")) do
    print(("---@field %s %s"):format(group, class_of(group)))
  end
  local plugins_only = {}
  for _, verb in ipairs(groups[""]) do
    if Seat[verb.name] then
      table.insert(plugins_only, verb)
    else
      print_field(verb)
    end
  end
  print("\n---@class hh.RoomHandle: hh.SeatVerbs, hh.RoomFacts")
  tables.map(plugins_only, print_field)
  for _, group in ipairs(tables.without(tables.keys(groups), "")) do
    print("\n---@class " .. class_of(group))
    tables.map(groups[group], print_field)
  end
end

---@param ... string
local function print_row(...)
  local cells = tables.map({ ... }, function(cell)
    return (cell:gsub("|", "\\|"))
  end)
  print("| " .. table.concat(cells, " | ") .. " |")
end

-- The page states once what these types are.
---@param argument hh.Argument
---@return string
local function short(argument)
  local is_plain = argument.type == "string" or argument.type == "text" or argument.type == "task"
  if is_plain or argument.name == "ok" then
    return argument.name .. (argument.optional and "?" or "")
  end
  return typed(argument.type == 'task|"all"' and tables.merge(argument, { type = 'Task|"all"' }) or argument)
end

---@param list hh.Argument[]
---@return string
local function explained(list)
  local each = tables.map(list, function(argument)
    return ("`%s`%s"):format(short(argument), argument.about and " (" .. argument.about .. ")" or "")
  end)
  return table.concat(each, ", ")
end

---@param verb hh.DeclaredVerb
---@return string|nil who may call it, if not the owner alone
local function judged_as(verb)
  local line = verb.command and "/" .. verb.command or verb.line
  if type(line) == "function" then
    line = line(table.unpack(tables.map(tables.pluck(verb.arguments, "name"), string.upper)))
  end
  if not line then
    return verb.anyone and "Anyone may." or nil
  end
  local hook = verb.hook and (", with the hook `%s`"):format(verb.hook) or ""
  return ("As `%s`%s%s."):format(line, hook, verb.direct and ", direct" or "")
end

-- The summary of a verb that has a command is in docs/commands.md.
---@param verb hh.DeclaredVerb
---@return string
local function description(verb)
  local sentences = { not verb.command and verb.summary or nil }
  table.insert(sentences, judged_as(verb))
  for _, argument in ipairs(verb.arguments) do
    if argument.about then
      table.insert(sentences, ("`%s`: %s."):format(argument.name, argument.about))
    end
  end
  return table.concat(sentences, " ")
end

---@param folder string
---@return string every file below it that declares verbs, joined
local function sources_in(folder)
  return table.concat(tables.map(fs.list(folder), function(name)
    local path = folder .. "/" .. name
    if not name:find("%.lua$") then
      return sources_in(path)
    end
    return path:sub(#paths.root):find("verbs") and not path:find("/hh/api/") and "\n" .. assert(fs.read(path)) or nil
  end))
end

---@param line string of a class, after "@field"
---@return hh.Argument
local function field_of(line)
  local name, rest = line:match("^(%S+) (.*)")
  local kind = rest:match("^%b{}%S*") or rest:match("^%S+")
  return arguments.declare((("%s: %s -- %s"):format(name, kind, rest:sub(#kind + 2)):gsub(" %-%- $", "")))
end

local function print_page()
  print([[
# The Lua API of a room

<!-- Generated: build/hh run --builtin tools/plugin-reference.lua >docs/plugin-api.md -->

A [plugin](plugins.md) makes these calls on `plugin.room`, and a [script](scripting.md) on its seat. A `?` marks what may be
`nil`. A call that fails returns `nil` and a problem. A `task`, or `Task`, is a task's number or its result, `ok` is `true`, and
any other value with no type is a string.

A call is for plugins and the owner's scripts alone, and the policy is not asked, unless its row says one of these:

- **Anyone may.** Every member can call it.
- **As a command.** It does what [that command](commands.md) does, for any member whom the policy lets type it.
- **Direct.** Plugins and the owner's scripts skip the policy, and the command's notice is left out.]])
  local sources = sources_in(paths.shipped("lua/hh"))
  for _, group in ipairs(tables.keys(groups)) do
    local title = group == "" and "room" or "room." .. group
    local about = sources:match(("\n%%-%%- `%s`: (.-)\n[^-]"):format(title)) or ""
    print(("\n## `%s`\n"):format(title))
    print(about:gsub("\n%-%- ", "\n"):gsub("^%l", string.upper):gsub(".$", "%0\n\n") .. "| Call | Returns | Does |")
    print("|---|---|---|")
    local mentioned = ""
    for _, verb in ipairs(groups[group]) do
      local takes = table.concat(tables.map(verb.arguments, short), ", ")
      local returns = explained(tables.filter(results_of(verb), function(result)
        return result.name ~= "problem" or result.about ~= nil
      end))
      print_row(("`:%s(%s)`"):format(verb.name:match("[^.]*$"), takes), returns, description(verb))
      mentioned = mentioned .. takes .. returns
    end
    for class, lines in sources:gmatch("\n%-%-%-@class (%S+)(.-\n)\n") do
      if mentioned:find(class .. "%f[^%w]") then
        mentioned = mentioned .. lines
        local fields = {}
        for line in lines:gmatch("@field ([^\n]*)") do
          table.insert(fields, field_of(line))
        end
        print(("\n`%s` has %s."):format(class, explained(fields)))
      end
    end
  end
end

if ... == "types" then
  print_types()
else
  print_page()
end
