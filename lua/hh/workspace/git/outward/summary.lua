-- What a fetch brought, in words, with the commands to review and merge it.
local names = require("hh.workspace.git.names")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_SHOWN = 5 -- of each kind

-- For each kind of ref: what it has, the command that shows that, and the one that takes it.
local KINDS = {
  branch = { "COUNT", "git log -p RANGE", "git merge REF" },
  ref = { "COUNT", "git log -p RANGE", "git merge REF" },
  wip = { "the uncommitted work", "git show REF", "git cherry-pick -n REF" },
  staged = { "content that was only staged", "git show REF", "git cherry-pick -n REF" },
  stash = { "a stash", "git stash show -p REF", "git stash apply REF" },
  tag = { "a tag", false, "git tag -- NAME REF" },
  notes = { "notes", false, "git notes --ref NAME merge REF" },
}

local summary = {}

---@param item hh.FetchedRef
---@param unborn boolean
---@return string[] lines
local function describe_ref(item, unborn)
  local kind = KINDS[item.kind]
  local words = {
    COUNT = text.count(item.ahead or 0, "new commit"),
    RANGE = names.quoted((unborn and "" or "..") .. item.ref),
    REF = names.quoted(item.ref),
    NAME = names.quoted((item.name:gsub("^[^/]*/", ""))),
  }
  local lines = tables.map({ kind[2], not item.unchecked and kind[3] }, function(command)
    return command and "  " .. command:gsub("%u%u+", words) or nil
  end)
  local lead = ("%s has %s"):format(text.brief(item.ref, 200), (kind[1]:gsub("%u%u+", words)))
  return tables.join({ lead .. (lines[1] and ":" or ".") }, lines)
end

---@param fetched hh.Fetched
---@return string[] lines none, if there is no news
local function describe(fetched)
  local lines, news, counts = {}, {}, {}
  for _, item in ipairs(tables.join(fetched.branches, { fetched.wip }, fetched.others)) do
    if item.ahead ~= 0 and not item.untouched then
      table.insert(news, item.current and 1 or #news + 1, item)
    end
  end
  local unshown = tables.map(news, function(item)
    counts[item.kind] = (counts[item.kind] or 0) + 1
    if counts[item.kind] > MOST_SHOWN then
      return item.ref
    end
    lines = tables.join(lines, describe_ref(item, fetched.unborn))
  end)
  lines[#lines + 1] = unshown[1] and ("%d more have new work: git branch -r"):format(#unshown)
  if lines[1] and fetched.dirty then
    table.insert(
      lines,
      "Your own uncommitted work went into the room too. If git refuses because of it, `git stash -u` first."
    )
  end
  lines[#lines + 1] = fetched.kept[1] and ("Unmerged work from before is now %s."):format(text.list(fetched.kept))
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
