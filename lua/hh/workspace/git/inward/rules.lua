-- What a clone and a sync share besides objects: the ignore and attribute rules that git keeps outside the working
-- tree, the modes of private files, and what the owner is told about the files that stay behind.
local fiber = require("hh.async.fiber")
local private = require("hh.workspace.files.private")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local MOST_EXCLUDED = 1000
local OTHERS_READ = tonumber("044", 8)

local rules = {}

-- Shell functions for after `enter` and `read_lists`.
rules.SCRIPT = [[
first='# From the project. /sbx sync replaces these lines.' last='# End of the lines from the project.'
install_rules() {
  mkdir -p "$common/info"
  for name in exclude attributes global-attributes; do
    file=$common/info/$name kept=
    has $name || [ -f "$file" ] || continue
    [ ! -f "$file" ] || kept=$(sed "\\|^$first|,\\|^$last|d" "$file")
    { say "$first" && given $name && say "$last" $kept; } >"$file.new" && mv -f "$file.new" "$file"
  done
}
# With a time in the past, git takes a secret file as unchanged, even for those who cannot read it.
close_private() {
  has secret || has closed || return 0
  each() { sed 's|^|./|' | tr '\n' '\0' | xargs -0 "$@" 2>/dev/null || :; }
  with closed each chmod o=
  with secret each chmod go=
  with secret each touch -c -t 200001010000
  git update-index -q --refresh >/dev/null || :
}
]]

---A private file that stayed behind is ignored in the room, so that it is not committed if it is pushed there later.
---@param found hh.WorkSurvey
---@return table<string, string[]> lists for `install_rules`
function rules.lists(found)
  local secret = tables.map(
    tables.head(tables.filter(found.secret, private.has_private_name), MOST_EXCLUDED),
    function(name)
      return "/" .. name:gsub("[%[\\*? ]", "\\%0"):gsub("%c", "?")
    end
  )
  local given = found.rules
  return {
    exclude = tables.join(given.exclude, secret),
    attributes = given.attributes,
    ["global-attributes"] = given["global-attributes"],
  }
end

---Git keeps no modes. A tracked file that only its owner may read stays so if its name is private too. Any other
---is for the members' group, as a pushed one is, since a tool may have left it closed and agents must edit it.
---@param checkout hh.Checkout
---@param listing string that has each file's path after a tab, and before `ending`
---@param ending string
---@return table<string, string[]> lists for `close_private`
function rules.modes(checkout, listing, ending)
  local lists, share = { secret = {}, closed = {} }, fiber.sharing()
  local is_open = (uv.fs_stat(checkout.top) or { mode = 0 }).mode & OTHERS_READ ~= 0
  for name in (is_open and listing or ""):gmatch("\t([^" .. ending .. "]+)") do
    local stat = uv.fs_lstat(checkout.top .. "/" .. name)
    if stat and stat.type == "file" and stat.mode & OTHERS_READ == 0 and not name:find("\n") then
      table.insert(private.has_private_name(name) and lists.secret or lists.closed, name)
    end
    share()
  end
  return lists
end

---@alias hh.Remark { [1]: string, [2]: string[]? } words, with %s for the files if it is about any

---@param found hh.WorkSurvey
---@param made hh.Uncommitted
---@return hh.Remark[]
function rules.remarks(found, made)
  local remarks = {
    { "Left out, as private: %s. /sbx push copies any that you name.", found.secret },
    { "Left out, as git cannot add them: %s.", tables.join(made.refused, found.unreadable) },
  }
  for _, filter in ipairs(tables.keys(made.filtered)) do
    local words = ("hh does not run the filter %s, "):format(text.brief(filter, 100):gsub("%%", "%%%%"))
    table.insert(
      remarks,
      { words .. "so these are as git stores them, without your edits: %s.", made.filtered[filter] }
    )
  end
  if not made.staged then
    table.insert(remarks, { "The files have their conflict marks, but the merge or rebase itself stays behind." })
  end
  return remarks
end

---@param pair hh.Pair
---@param remarks hh.Remark[]
---@return string[] lines those that the owner did not get the last time
---@return table<string, true> told for the notes
function rules.news(pair, remarks)
  local told = {}
  local lines = tables.map(remarks, function(remark)
    local names = remark[2] and tables.map(remark[2], function(name)
      return pair.prefix .. name
    end)
    if names and not names[1] then
      return nil
    end
    local line = names and remark[1]:format(text.list(names)) or remark[1]
    local digest = text.digest(line, 8)
    told[digest] = true
    return not (pair.known.told or {})[digest] and line or nil
  end)
  return lines, told
end

return rules
