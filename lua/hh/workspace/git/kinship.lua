-- Whether a repository in the sandbox and one on the host are the same project. A snapshot may bring any repository
-- into a room, and another may have taken the project's place.
local inside = require("hh.workspace.git.inside")
local text = require("hh.util.text")

local ROOTS = 'enter "$1" && git rev-list --max-parents=0 --max-count=100 --all'

local kinship = {}

---"clone": it was cloned from this one. "related": they share history. "unknown": it was cloned from no project, or
---this one is empty. "foreign": it is another project's.
---@alias hh.Kinship "clone"|"related"|"unknown"|"foreign"

---@param pair hh.Pair
---@param source string the marks that the sandbox's repository carries
---@return hh.Kinship
function kinship.of(pair, source)
  local known, git = pair.known, pair.checkout.git
  local by_path, by_inode = pair.checkout:marks()
  if source:find(by_inode, 1, true) or source == known.source and known.head and git:among({ known.head })[1] then
    return "clone"
  end
  local roots = text.matches(inside.run(pair.sandbox, ROOTS, { pair.place }), "%x+")
  local is_shared, is_empty = git:among(roots)[1] ~= nil, git:run({ "rev-list", "-1", "--all" }) == ""
  local is_marked = source == known.source or source:find(by_path, 1, true)
  if is_marked and (is_shared or not known.head and (is_empty or not roots[1] or source == known.source)) then
    return "clone"
  end
  return is_shared and "related" or (is_empty or source == "") and "unknown" or "foreign"
end

---@param verdict hh.Kinship
---@return string why it is not treated as the project's clone
function kinship.refusal(verdict)
  local cure = verdict == "foreign" and "/sbx pull copies its files" or "/sbx fetch brings its work all the same"
  return "the sandbox's repository was not cloned from this one. " .. cure
end

return kinship
