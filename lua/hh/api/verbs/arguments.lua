-- A verb's arguments: reading their declarations, and taking their values from Lua or from a typed line.
local Commands = require("hh.room.commands")
local options = require("hh.util.options")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

---@class hh.Argument
---@field name string
---@field optional boolean
---@field type string as it was declared
---@field about? string
---@field kind? hh.ArgumentKind if it is typed in a command
---@field fields? table<string, hh.Argument> if it is a table of options

---@class hh.ArgumentKind
---@field wanted string for a message
---@field accept fun(value: any): any the value to use, or nil
---@field read? fun(word: string): any unless the word is the value
---@field choices? string[]
---@field others? string[] words that it takes too
---@field exact? boolean checked in the owner's direct calls too

local arguments = {}

---@param value any
---@return string?
local function as_string(value)
  return (type(value) == "string" or type(value) == "number") and tostring(value) or nil
end

---@param value any
---@return integer?
local function as_integer(value)
  return type(value) == "number" and math.tointeger(value) or nil
end

---@type table<string, hh.ArgumentKind>
local KINDS = {
  string = { wanted = "a string", accept = as_string },
  text = {
    wanted = "a string",
    accept = function(value)
      return as_string(value) and throttle.clean(tostring(value))
    end,
  },
  ["string[]"] = {
    wanted = "a list of strings",
    accept = function(list)
      local strings = type(list) == "table" and tables.map(list, as_string) or {}
      return strings[1] and #strings == #list and strings or nil
    end,
  },
  integer = { wanted = "a whole number", read = tonumber, accept = as_integer },
  number = { wanted = "a number", read = tonumber, accept = tonumber },
  boolean = {
    wanted = "true or false, which are typed as on and off",
    choices = { "on", "off" },
    read = function(word)
      return ({ on = true, off = false })[word]
    end,
    accept = function(value)
      return ({ [true] = true, [false] = false })[value]
    end,
  },
  port = {
    wanted = "a whole number from 1 to 65535",
    exact = true,
    read = tonumber,
    accept = function(value)
      return text.port(tostring(as_integer(value)))
    end,
  },
  task = {
    wanted = "a task's number, or in Lua what room:task returned",
    exact = true,
    read = tonumber,
    accept = function(value) -- no task has the number 0, so one that never ran is not taken for the latest
      return as_integer(type(value) == "table" and (value.task or 0) or value)
    end,
  },
}
KINDS['task|"all"'] = {
  wanted = "a task's number, or all",
  others = { "all" },
  exact = true,
  read = function(word)
    return tonumber(word) or word
  end,
  accept = function(value)
    return value == "all" and value or KINDS.task.accept(value)
  end,
}

---@param union string such as `"ssh"|"web"`
---@return hh.ArgumentKind
local function one_of(union)
  local choices = text.matches(union, '"(.-)"')
  local function accept(value)
    return choices[tables.find(choices, value)]
  end
  return { wanted = "one of " .. table.concat(choices, ", "), choices = choices, exact = true, accept = accept }
end

---@param declared string "NAME: TYPE", with `?` after the name if it is optional, and then any " -- words"
---@return hh.Argument
function arguments.declare(declared)
  local head, about = declared:match("^(.-) %-%- (.*)")
  local name, mark, kind = (head or declared):match("^%s*([%a_][%w_]*)(%??): (.-)%s*$")
  if not name then
    error(('%san argument is declared as "name: type", not as %q'):format(options.caller(), declared), 0)
  end
  local argument = { name = name, optional = mark == "?", type = kind, about = about }
  argument.kind = name ~= "by" and (KINDS[kind] or kind:find('^"') and one_of(kind)) or nil
  local literal = kind:match("^{(.*)}$")
  if literal then
    argument.fields = {}
    for field in literal:gsub("%b()", ""):gsub("%b{}", "table"):gmatch("[^,]+") do
      argument.fields[field:match("[%w_]+")] = arguments.declare(field)
    end
  end
  return argument
end

---@param argument hh.Argument
---@param value any
---@return any
local function checked(argument, value)
  local accepted = argument.kind.accept(value)
  if accepted == nil and not (value == nil and argument.optional) then
    local problem = "%s%s must be %s, not %s"
    error(problem:format(options.caller(), argument.name, argument.kind.wanted, text.brief(tostring(value), 40)), 0)
  end
  return accepted
end

---The caller, as an argument that says who acts wants them.
---@param argument hh.Argument
---@param call hh.VerbCall
---@return any
local function caller(argument, call)
  local by_type = { ["hh.Member"] = call.member, ["hh.Client"] = call.client }
  return argument.name == "by" and call.by or not argument.optional and by_type[argument.type] or nil
end

---@param room hh.Room
---@param who any a member, their name, or an item of a seat's `members`
---@return hh.Member
local function as_member(room, who)
  local name = type(who) == "table" and who.name or who
  return tables.at(who, "room") and who
    or room.members[name]
    or error(("%snobody here is called %s"):format(options.caller(), tostring(name)), 0)
end

---For the owner's direct call. A script names a member, and whoever is left out is the caller.
---@param declared hh.Argument[]
---@param call hh.VerbCall
---@param values any[]
function arguments.fill(declared, call, values)
  for index, argument in ipairs(declared) do
    local value = values[index]
    if value == nil then
      value = caller(argument, call)
    elseif argument.type == "hh.Member" then
      value = as_member(call.member.room, value)
    end
    values[index] = argument.kind and argument.kind.exact and checked(argument, value) or value
  end
end

---For a call that the policy judges. It holds only what was declared, and acts in nobody else's name.
---@param verb hh.DeclaredVerb
---@param call hh.VerbCall
---@param values any[]
---@return string? refusal
function arguments.restrict(verb, call, values)
  for index, argument in ipairs(verb.arguments) do
    local value = values[index]
    if argument.kind then
      values[index] = checked(argument, value)
    elseif verb.options and index == #verb.arguments and (value == nil or not verb.direct) then
      values[index] = {}
      for name, field in pairs(argument.fields or {}) do
        values[index][name] = value and field.kind and checked(field, tables.at(value, name))
      end
    elseif value == nil or value == call.by then
      values[index] = caller(argument, call)
    else
      return ("Only the owner's scripts and plugins may give `%s`."):format(argument.name)
    end
  end
end

---@param verb hh.DeclaredVerb
---@return string? usage
---@return string[] words for Tab
function arguments.synopsis(verb)
  local usage, choices = {}, tables.keys(verb.flags or {})
  for _, argument in ipairs(verb.arguments) do
    if argument.kind then
      local word = table.concat(argument.kind.choices or { argument.name:upper() }, "|")
      word = argument.type == "string[]" and word .. "…" or word
      table.insert(usage, argument.optional and "[" .. word .. "]" or word)
      choices = tables.join(choices, argument.kind.choices or argument.kind.others or {})
    end
  end
  for _, flag in ipairs(tables.keys(verb.flags or {})) do
    table.insert(usage, "[" .. flag .. "]")
  end
  return usage[1] and table.concat(usage, " "), choices
end

---@param verb hh.DeclaredVerb
---@return boolean
function arguments.starts_with_task(verb)
  local first = tables.first(verb.arguments, function(argument)
    return argument.kind
  end)
  return first ~= nil and first.type:find("^task") ~= nil
end

---@param argument hh.Argument
---@param word string
---@param following? hh.Argument
---@return boolean? whether the word starts a list that follows an optional keyword, as in `[yes] [PATH…]`
local function is_left_out(argument, word, following)
  local choices = argument.optional and following and following.type == "string[]" and argument.kind.choices
  return choices and not tables.find(choices, word)
end

---Reads a typed command.
---@param verb hh.DeclaredVerb
---@param call hh.VerbCall
---@return any[]? values
---@return string? problem
function arguments.read(verb, call)
  local values, words, rest, flagged = {}, tables.join(call.args), call.text, verb.options and {}
  for flag, option in pairs(verb.flags or {}) do
    flagged[option], words = tables.find(words, flag) and true, tables.without(words, flag)
  end
  for index, argument in ipairs(verb.arguments) do
    local kind, given = argument.kind, words[1] ---@type hh.ArgumentKind?, any
    if not kind then
      values[index] = index == #verb.arguments and flagged or caller(argument, call)
    elseif given and not is_left_out(argument, given, verb.arguments[index + 1]) then
      if argument.type == "text" or argument.type == "string[]" then
        given, words = argument.type == "text" and text.trim(rest) or words, {}
      else
        given, rest = (kind.read or tostring)(table.remove(words, 1)), Commands.after_word(rest)
      end
      values[index] = kind.accept(given)
      if values[index] == nil then
        return nil, ("%s. %s must be %s."):format(call.usage, argument.name:upper(), kind.wanted)
      end
    elseif not argument.optional then
      return nil, call.usage
    end
  end
  if words[1] then
    return nil, call.usage .. (call.usage:find("PATH") and ". Quote a path that has spaces." or "")
  end
  return values
end

---The command that a member would type for these values, which is what the policy is shown.
---@param verb hh.DeclaredVerb
---@param values any[]
---@return string? line unless the values cannot be typed
function arguments.write(verb, values)
  local words, prose = {}, ""
  for index, argument in ipairs(verb.arguments) do
    local value = values[index]
    if argument.type == "text" then
      prose = value and " " .. value or ""
    elseif argument.type == "boolean" and value ~= nil then
      table.insert(words, value and "on" or "off")
    elseif argument.kind then
      words = tables.join(words, tables.map(type(value) == "table" and value or { value }, tostring))
    end
  end
  local line = Commands.join(tables.join(Commands.split("/" .. verb.command), words))
  return line and line .. prose
end

return arguments
