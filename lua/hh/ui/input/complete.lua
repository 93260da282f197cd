-- Tab completion of commands, their arguments, members' names and paths.
local completion = require("hh.room.commands.completion")
local tables = require("hh.util.tables")

---Completes the word before the cursor as far as it is certain.
---@param member hh.Member
---@param editor hh.ui.Editor
---@return string[]? choices when several remain
return function(member, editor)
  local found, word = completion.choices(member, editor.before)
  local choices = tables.pluck(found, "word")
  local common = choices[1] or ""
  local last = choices[#choices] or ""
  while last:sub(1, #common) ~= common do
    common = common:sub(1, utf8.offset(common, -1) - 1)
  end
  if choices[1] and #common >= #word then
    editor:remove(-#word)
    editor:insert((choices[2] or common:find("/$")) and common or common .. " ")
  end
  return choices[2] and choices
end
