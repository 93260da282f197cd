-- What chat keeps of a tool's output: a few lines, how it ended, and how much more there is.
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local LINES, LINE_BYTES = 4, 200

---@param output string
---@param label string?
---@param from_start? boolean its first lines say most. A command's verdict is in its last.
---@param call? string its line, if that is not the one above
---@return string
return function(output, label, from_start, call)
  local lines, count = {}, 0
  for line in throttle.clean(output):gmatch("[^\n]+") do
    count = count + 1
    if count <= LINES or not from_start then
      table.insert(lines, line)
    end
    if #lines > LINES then
      table.remove(lines, 1)
    end
  end
  for index, line in ipairs(lines) do
    local start, dropped = throttle.cut(line, LINE_BYTES)
    lines[index] = "  " .. start .. (dropped > 0 and "…" or "")
  end
  local notes = { label }
  if count > LINES then
    table.insert(notes, text.count(count - LINES, from_start and "more line" or "earlier line"))
  end
  if notes[1] then
    table.insert(lines, ("  (%s)"):format(table.concat(notes, ", ")))
  end
  if call and lines[1] then
    table.insert(lines, 1, "  ↳ " .. call)
  end
  return table.concat(lines, "\n")
end
