-- Whether Ollama gives a model enough context. With too little it cuts the prompt, and says nothing.
local model = require("hh.model")
local ollama = require("hh.providers.ollama")
local paths = require("hh.util.paths")

local NEEDED = 16384 -- tokens, for an agent's prompt and its tools' output

---@param value any
---@return table
local function as_table(value)
  return type(value) == "table" and value or {}
end

---@param profile hh.Profile
---@return hh.Finding
return function(profile)
  local ask = model.asker(profile)
  local shown = as_table(select(2, ask("/api/show", { model = profile.model })))
  local facts = as_table(shown.model_info)
  local trained = math.tointeger(facts[tostring(facts["general.architecture"]) .. ".context_length"])
  local set = math.tointeger(tonumber(tostring(shown.parameters):match("num_ctx%s+(%d+)")))
  local tokens = ollama.context(profile, ask) or set
  local cure
  if trained and trained < NEEDED then
    tokens, cure = math.min(tokens or trained, trained), "choose a model with a longer context"
  elseif set then
    cure = ("make the model again, with PARAMETER num_ctx %d in its Modelfile"):format(NEEDED)
  else
    local script = paths.shipped("tools/bootstrap-ai.sh")
    cure = ("start Ollama with OLLAMA_CONTEXT_LENGTH=%d; for its service, run %s"):format(NEEDED, script)
  end
  if not tokens then
    local words = "its context shows only while it is loaded: run ollama run %s '', and then hh doctor again"
    return { ok = true, text = words:format(profile.model) }
  elseif tokens >= NEEDED then
    return { ok = true, text = ("its context is %d tokens"):format(tokens) }
  end
  local words = "its context is %d tokens, and Ollama silently cuts a longer prompt. A task needs about %d"
  return { ok = false, minor = true, text = words:format(tokens, NEEDED), cure = cure }
end
