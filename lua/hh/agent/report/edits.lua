-- One edit as a diff, for a question or for chat. It shows the lines from the first change to the last.
local edits = {}

---@param bytes string
---@return string[] each with its ending
local function split(bytes)
  local lines = {}
  for line in bytes:gmatch("[^\n]*\n?") do
    lines[#lines + 1] = line ~= "" and line or nil
  end
  return lines
end

---@param before string
---@param after string
---@param context? integer unchanged lines to show at each end
---@return string lines each marked with a space, a minus or a plus
function edits.lines(before, after, context)
  local old, new, head, tail, shown = split(before), split(after), 0, 0, {}
  while old[head + 1] and old[head + 1] == new[head + 1] do
    head = head + 1
  end
  while tail < math.min(#old, #new) - head and old[#old - tail] == new[#new - tail] do
    tail = tail + 1
  end
  local function add(mark, lines, first, last)
    for index = math.max(first, 1), math.min(last, #lines) do
      table.insert(shown, mark .. lines[index]:gsub("\n$", ""))
    end
  end
  context = context or 0
  add(" ", old, head - context + 1, head)
  add("-", old, head + 1, #old - tail)
  add("+", new, head + 1, #new - tail)
  add(" ", old, #old - tail + 1, #old - tail + context)
  return table.concat(shown, "\n")
end

return edits
