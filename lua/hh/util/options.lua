-- Warns of a misspelt option, which would otherwise be passed over in silence.
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local REMEMBERED = 1000 -- warnings; past that, none is given

local options = {
  ---Takes each warning. Whoever covers the terminal with a screen sets another.
  ---@type fun(warning: string)
  sink = function(warning)
    io.stderr:write("hh: ", warning, "\n")
  end,
}

local given_before, count = {}, 0

---@return string place "file:line: " of the nearest caller that is not part of hh, if there is one
function options.caller()
  for level = 2, math.huge do
    local info = debug.getinfo(level, "Sl")
    if not info then
      break
    elseif info.currentline > 0 and not paths.is_own_source(info.source) then
      return ("%s:%d: "):format(info.source:match("^@(.*)") or info.short_src, info.currentline)
    end
  end
  return ""
end

---Gives a warning, unless it was given before.
---@param warning string
function options.warn(warning)
  if not given_before[warning] and count < REMEMBERED then
    given_before[warning], count = true, count + 1
    options.sink(warning)
  end
end

---Warns, once for each place, of every key of `given` that is not among `known`.
---@param given? table
---@param known string[]
---@param name string of the function that takes the options
function options.check(given, known, name)
  for key in pairs(type(given) == "table" and given or {}) do
    if not tables.find(known, key) then
      local word = text.brief(tostring(key), 64)
      local hint = text.suggest(word, known)
      hint = hint ~= "" and hint or (" It takes %s."):format(table.concat(known, ", "))
      options.warn(("%s%s has no option %q.%s"):format(options.caller(), name, word, hint))
    end
  end
end

return options
