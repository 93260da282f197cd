-- Goose tells of giving up as if it were the model speaking. This knows how those messages begin.
local TURN_LIMIT = "I've reached the maximum number of actions"
local FAILURES = { "Network error:", "Ran into this error:", "The model returned an empty response" }

---@param words string
---@return "limit"|"failure"|nil
return function(words)
  if words:sub(1, #TURN_LIMIT) == TURN_LIMIT then
    return "limit"
  end
  for _, start in ipairs(FAILURES) do
    if words:sub(1, #start) == start then
      return "failure"
    end
  end
end
