-- Goose tells of giving up as if it were the model speaking. This knows how those messages begin.
local text = require("hh.util.text")

local TURN_LIMIT = "^I've reached the maximum number of actions"
local FAILURES = { "^Network error:", "^Ran into this error:", "^The model returned an empty response" }

---@param words string
---@return "limit"|"failure"|nil
return function(words)
  return words:find(TURN_LIMIT) and "limit" or text.fits(words, FAILURES) and "failure" or nil
end
