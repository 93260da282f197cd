-- Whether Ollama gives a model enough context. With too little it cuts the prompt, and says nothing.
local model = require("hh.model")
local ollama = require("hh.providers.ollama")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

local NEEDED = 16384 -- tokens, for an agent's prompt and its tools' output

---@param profile hh.Profile
---@return hh.Finding
return function(profile)
  local ask = model.asker(profile)
  local _, shown = ask("/api/show", { model = profile.model })
  local architecture = tostring(tables.at(shown, "model_info", "general.architecture"))
  local trained = math.tointeger(tables.at(shown, "model_info", architecture .. ".context_length"))
  local set = math.tointeger(tonumber(tostring(tables.at(shown, "parameters")):match("num_ctx%s+(%d+)")))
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
