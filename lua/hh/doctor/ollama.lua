-- Whether an Ollama model has enough context for an agent, and whether hh can ask for it.
local model = require("hh.model")

local NEEDED = 16384 -- tokens, for an agent's prompt and its tools' output

---@param profile hh.Profile
---@return hh.Finding
return function(profile)
  if not model.provider(profile).dialect(profile, model.asker(profile)) then
    local words =
      "its server lacks Ollama's own API, so hh cannot ask for a context, and refuses a prompt that might be cut"
    return {
      ok = false,
      minor = true,
      text = words,
      cure = "let /api/show and /api/chat through, if it is behind a proxy",
    }
  end
  local words = ("its context is %d tokens"):format(model.described(profile).context)
  if model.described(profile).context >= NEEDED then
    return { ok = true, text = words }
  end
  local cure = profile.context and "raise the agent's `context`" or "choose a model with a longer context"
  return { ok = false, minor = true, text = ("%s, and a task needs about %d"):format(words, NEEDED), cure = cure }
end
