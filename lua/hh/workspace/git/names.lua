-- The names that hh gives to refs, on the host and in a clone.
local text = require("hh.util.text")

local names = {}

---@param room string its name
---@return string the remote under which its work comes home
function names.remote(room)
  return "hh-" .. room:gsub("%.%.+", "-"):gsub("%.$", "-"):gsub("%.lock$", "-lock")
end

---@param wanted string one of hh's own, such as "wip" or "stash/0"
---@param branches table<string, string>
---@return string that name, with an underscore after its first part if a branch is in the way
function names.free(wanted, branches)
  local first, rest = wanted:match("^([^/]*)(.*)$")
  for name in pairs(branches) do
    if name:match("^[^/]*") == first then
      return names.free(first .. "_" .. rest, branches)
    end
  end
  return wanted
end

---The owner pastes commands into a shell, and others chose the names in them.
---@param word string
---@return string
function names.quoted(word)
  return word:find("^[%w_./-]+$") and word or "'" .. text.brief(word, 1100):gsub("'", [['\'']]) .. "'"
end

return names
