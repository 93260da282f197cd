-- The first `hh DIR` lists the models within reach, and asks which one its agents should use. Looking sends nothing
-- to a hosted provider.
local choice = require("hh.model.choice")
local confirm = require("hh.cli.shared.confirm")
local fs = require("hh.util.fs")
local model = require("hh.model")
local profiles = require("hh.model.profiles")
local providers = require("hh.model.provider")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LOCAL_MODELS, LOOKED_AT = 7, 30
local HOSTED = { "anthropic", "openai" }

---@alias hh.ModelOffer { provider: string, model: string, about: string, is_hosted?: boolean }

---@param default hh.Profile
---@return hh.ModelOffer[] those that can call tools come first
local function in_ollama(default)
  local with_tools, others = {}, {}
  local _, listing = model.asker(default)("/api/tags")
  for _, entry in ipairs(tables.head(tables.typed(listing, "table", "models") or {}, LOOKED_AT)) do
    local name = (tables.typed(entry, "string", "name") or ""):match("^%g+$")
    if name and not entry.remote_host then -- which Ollama would pass on to its cloud
      local _, shown = model.asker(tables.merge(default, { model = name }))("/api/show", { model = name })
      local capabilities = tables.typed(shown, "table", "capabilities") or {}
      if tables.find(capabilities, "tools") then
        table.insert(with_tools, { provider = "ollama", model = name, about = "in Ollama" })
      elseif tables.find(capabilities, "completion") then
        table.insert(others, { provider = "ollama", model = name, about = "in Ollama; it cannot call tools" })
      end
    end
  end
  return tables.head(tables.join(with_tools, others), LOCAL_MODELS)
end

---@return hh.ModelOffer[]
local function with_keys()
  return tables.map(HOSTED, function(name)
    local provider = providers.find(name)
    if provider and provider.key_env and (os.getenv(provider.key_env) or ""):find("%S") then
      local about = ("with %s; your code and chat go to %s, which charges for it"):format(
        provider.key_env,
        provider.url()
      )
      return { provider = name, model = provider.model, about = about, is_hosted = true }
    end
  end)
end

---Enter alone never chooses a hosted model.
---@param offers hh.ModelOffer[]
---@return integer? number 0 for none; nil if the input has ended
local function ask(offers)
  local usual, rows = offers[1].is_hosted and 0 or 1, {}
  for number, offer in ipairs(offers) do
    rows[number] = { "  " .. number, offer.model, offer.about }
  end
  print("hh found these models for your agents:")
  print(table.concat(text.columns(rows), "\n"))
  print("  0  none of these")
  while true do
    local answer = confirm.line(("Which one should they use? [%d] "):format(usual))
    local number = answer == "" and usual or answer and math.tointeger(tonumber(answer) or -1)
    if not answer or number == 0 or offers[number] then
      return number
    end
  end
end

---@param settings hh.RoomConfig
---@return boolean whether one of its agents is left to hh's default model
local function needs_choice(settings)
  local known = profiles.load(settings.models)
  if not known or known.default or fs.exists(choice.path()) then
    return false
  end
  for _, options in pairs(settings.agents) do
    if profiles.names_no_model(options) then
      return true
    end
  end
  return false
end

---Asks on the terminal, unless there is nothing to choose. With nothing found, the next opening looks again.
---@param settings hh.RoomConfig
return function(settings)
  local default = needs_choice(settings) and profiles.resolve({}, settings.models)
  if not default then
    return
  end
  local is_cloud = default.url:find("^https://ollama%.com:")
  local offers = tables.join(is_cloud and {} or in_ollama(default), with_keys())
  local number = offers[1] and (offers[2] or offers[1].model ~= default.model) and ask(offers)
  if number then
    local ok, problem = choice.write(offers[number])
    local kept = ("hh remembers that. To choose again, delete %s."):format(choice.path())
    print(ok and kept or ("hh cannot keep your choice, so it uses none: %s."):format(problem))
  end
end
