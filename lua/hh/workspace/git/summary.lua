-- What a fetch brought, in words, with the commands to review and merge it.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_SHOWN = 5

local summary = {}

---The owner pastes these into a shell, and the sandbox chose the name.
---@param word string
---@return string
local function quoted(word)
  return word:find("^[%w_./-]+$") and word or "'" .. text.brief(word, 1100):gsub("'", [['\'']]) .. "'"
end

---@param fetched hh.Fetched
---@return string[] lines none, if there is no news
local function describe(fetched)
  local lines, news = {}, {}
  local function add(line, ...)
    table.insert(lines, line:format(...))
  end
  for _, branch in ipairs(fetched.branches) do
    if branch.ahead > 0 then
      table.insert(news, branch.current and 1 or #news + 1, branch)
    end
  end
  for _, branch in ipairs(table.move(news, 1, MOST_SHOWN, 1, {})) do
    add("%s has %s:", text.brief(branch.ref, 200), text.count(branch.ahead, "new commit"))
    add("  git log -p %s", quoted((fetched.unborn and "" or "..") .. branch.ref))
    add("  git merge %s", quoted(branch.ref))
  end
  if #news > MOST_SHOWN then
    add("%d more have new commits: git branch -r", #news - MOST_SHOWN)
  end
  local wip = fetched.wip
  if wip and not wip.untouched then
    add("%s has the uncommitted work:", wip.ref)
    add("  git show %s", quoted(wip.ref))
    add("  git cherry-pick -n %s", quoted(wip.ref))
  end
  if lines[1] and fetched.dirty then
    add("Your own uncommitted work went into the room too. If git refuses because of it, `git stash -u` first.")
  end
  for _, name in ipairs(table.move(fetched.kept, 1, MOST_SHOWN, 1, {})) do
    add("Unmerged work from before is now %s.", text.brief(name, 200))
  end
  lines = tables.join(lines, fetched.warnings)
  lines = lines[1] and tables.join({ ("Fetched to %s."):format(fetched.folder) }, lines) or lines
  for _, nested in ipairs(fetched.nested) do
    lines = tables.join(lines, describe(nested))
  end
  return lines
end

---@param fetched hh.Fetched
---@return string? nil if there is no news
function summary.of(fetched)
  local lines = describe(fetched)
  return lines[1] and table.concat(lines, "\n")
end

return summary
