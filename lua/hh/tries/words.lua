-- What the room is told of its tries.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_FILES = 20
local ROW = "%-4s %-10s %-9s %-9s %5s %-11s %6s %7s"

local words = {}

---@param check hh.Check?
---@return string
function words.check(check)
  if not check then
    return "-"
  end
  return check.code == 0 and "passes" or check.code < 0 and "no result" or "fails"
end

---@param all hh.TryFacts[]
---@return string table that fits beside the names in a chat of 80 columns
function words.table(all)
  local rows = tables.map(all, function(try)
    return ROW:format(
      try.id,
      text.brief(try.agent, 10),
      try.state == "ended" and try.status or try.state,
      words.check(try.check),
      try.files,
      ("+%d -%d"):format(try.added, try.removed),
      ("%.0f s"):format(try.seconds),
      try.tokens
    )
  end)
  local head = ROW:format("TRY", "AGENT", "STATUS", "CHECK", "FILES", "LINES", "TIME", "TOKENS")
  return table.concat(tables.join({ head }, rows), "\n")
end

---@param all hh.TryFacts[]
---@return string
function words.next_steps(all)
  return (("/diff N · /merge N · /try N !MORE · /term in N · /drop N"):gsub("N", all[2] and "N" or all[1].id))
end

---@param items { path: string, reason: string }[]
---@return string
function words.files(items)
  local named = tables.map(tables.head(items, MOST_FILES), function(item)
    return ("%s (%s)"):format(text.brief(text.visible(item.path), 120), item.reason)
  end)
  return table.concat(named, ", ") .. (#items > #named and (" and %d more"):format(#items - #named) or "")
end

return words
