-- A viewer's colours, theme and key bindings. The user's tables lie over hh's own, so they need
-- only hold what differs; a broken one is reported, and hh's own is used.
local fiber = require("hh.async.fiber")
local modules = require("hh.modules")
local tables = require("hh.util.tables")
local term = require("hh.core.term")

---@class hh.ui.Theme
---@field names integer[]
---@field [string] integer

---@alias hh.ui.Binding string|false|fun(session: hh.ui.Session): boolean?
---@alias hh.ui.Keys table<"chat"|"shell", table<string, hh.ui.Binding>>

local settings = {}

---@param terminal hh.Tty
---@return integer
function settings.colours(terminal)
  local env, name = terminal.env or {}, terminal.term or ""
  if (env.NO_COLOR or "") ~= "" or name:find("^vt%d") or name == "dumb" then
    return 0
  elseif env.COLORTERM == "truecolor" or env.COLORTERM == "24bit" or name:find("direct") then
    return 1 << 24
  end
  return tables.find({ "linux", "ansi", "screen", "rxvt", "xterm-color" }, name) and 16 or 256
end

local compile = {}

---@param base table
---@param own table
---@return hh.ui.Theme
function compile.themes(base, own)
  local theme = {}
  for name, look in pairs(tables.merge(base, own)) do
    theme[name] = name == "names" and tables.map(look, term.style) or term.style(look)
  end
  assert(theme.names[1], "names needs at least one entry")
  return theme
end

---@param base table
---@param own table
---@return hh.ui.Keys
function compile.keys(base, own)
  return {
    chat = tables.merge(base.always, base.chat, own.always, own.chat),
    shell = tables.merge(base.always, base.shell, own.always, own.shell),
  }
end

-- Viewers share what is compiled from one module.
local compiled = setmetatable({}, { __mode = "k" })

---@param kind "themes"|"keys"
---@param name string
---@return table
---@return string? problem
function settings.load(kind, name)
  local own, problem = modules.find(kind, name)
  if own and not compiled[own] then
    local ok, result = fiber.try(compile[kind], modules.built_in(kind, "default"), own)
    compiled[own] = ok and result or nil
    problem = not ok and ("cannot use %s: %s"):format(modules.files(kind)[name], result) or nil
  end
  return compiled[own] or compile[kind](modules.built_in(kind, "default"), {}), problem
end

---@param name string a key's, as it is bound or as people write it
---@return boolean
function settings.is_function_key(name)
  return name:find("%f[%w][fF]%d+$") ~= nil
end

---@param bindings table<string, hh.ui.Binding>
---@param action string
---@return string[]
local function find_keys(bindings, action)
  local found = {}
  for key, bound in pairs(bindings) do
    if bound == action then
      found[#found + 1] = key:gsub("%f[%w]%l", string.upper):gsub("Pageup", "PgUp"):gsub("Pagedown", "PgDn")
    end
  end
  table.sort(found, function(a, b)
    if settings.is_function_key(a) ~= settings.is_function_key(b) then
      return settings.is_function_key(a)
    end
    return #a < #b or #a == #b and a < b
  end)
  return found
end

local named = setmetatable({}, { __mode = "k" }) -- every draw of the status line asks

---The keys bound to an action, as people write them, function keys first.
---@param bindings table<string, hh.ui.Binding>
---@param action string
---@return string[]
function settings.keys_for(bindings, action)
  local known = named[bindings] or {}
  named[bindings], known[action] = known, known[action] or find_keys(bindings, action)
  return tables.join(known[action])
end

---@param keys hh.ui.Keys
---@return string? key that leaves the shell; no function key, if there is a choice
function settings.way_out(keys)
  local all = settings.keys_for(keys.shell, "drive")
  return all[#all]
end

return settings
