-- Goose's config file: goose.yaml, the user's or else hh's.
local fs = require("hh.util.fs")
local harness = require("hh.harness")
local json = require("hh.util.json")

local config = {}

---@return string[] the files on the host that it is made from
function config.files()
  return { harness.config_file("goose.yaml") }
end

---@return string yaml without its end marker, since the launcher adds a key
function config.template()
  return (assert(fs.read_text(config.files()[1])):gsub("\n%.%.%.%s*$", "\n"))
end

---@param place hh.Place
---@param provider string Goose's name for it
---@return string yaml with each {{name}} filled in as JSON
function config.fill(place, provider)
  local values = {
    provider = provider,
    model = place.profile.model,
    host = place.lease.gate,
    developer = place.profile.tools ~= "approved",
    tools = true,
    tools_url = place.lease.gate .. "/mcp",
  }
  return (config.template():gsub("{{([%w_]+)}}", function(name)
    return json.encode(values[name])
  end))
end

---@return string? a note, if it asks for a mode
function config.remark()
  local mode = ("\n" .. config.template()):match("\n[\"']?GOOSE_MODE[\"']?%s*:%s*[\"']?([%w_]+)")
  local words =
    "GOOSE_MODE: %s in goose.yaml has no effect. To approve each call, use /grant NAME ask or the tool hook."
  return mode and mode ~= "auto" and words:format(mode) or nil
end

return config
