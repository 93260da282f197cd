-- A table's keys in order, as tables.keys gives them, but with turns for the event loop: there may be 500,000.
local fiber = require("hh.async.fiber")

local RUN = 1000

---@param map table<string, any>
---@return string[]
return function(map)
  local runs, share = { {} }, fiber.sharing()
  for key in pairs(map) do
    local run = runs[#runs]
    run[#run + 1] = key
    if #run == RUN then
      table.sort(run)
      table.insert(runs, {})
      share()
    end
  end
  table.sort(runs[#runs])
  while runs[2] do
    local a, b, merged, i, j = table.remove(runs, 1), table.remove(runs, 1), {}, 1, 1
    for at = 1, #a + #b do
      if not b[j] or a[i] and a[i] < b[j] then
        merged[at], i = a[i], i + 1
      else
        merged[at], j = b[j], j + 1
      end
      if at % RUN == 0 then
        share()
      end
    end
    table.insert(runs, merged)
  end
  return runs[1]
end
