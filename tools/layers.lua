-- Checks the layering in docs/architecture.md: a file requires only what is in its own layer or an
-- earlier one, no two files require each other, and our own backends, harnesses, providers, plugins and
-- examples require only what a user's may. A C file and its header count as one, which depends on what it
-- includes and on what it calls.
--
--   lua5.4 tools/layers.lua FILE…
local public = dofile(arg[0]:gsub("[^/]*$", "") .. "../lua/hh/modules/public.lua")

local LAYERS = {
  { "hh.core" },
  { "hh.util" },
  { "hh.async" },
  { "hh.http" },
  { "hh.modules" },
  { "hh.room" },
  { "hh.terminal" },
  { "hh.sandbox" },
  { "hh.workspace" },
  { "hh.lifecycle" },
  { "hh.providers" },
  { "hh.model" },
  { "hh.agent" },
  { "hh.tries" },
  { "hh.acp", "hh.harness" },
  { "hh.gates" },
  { "hh.record" },
  { "hh.config" },
  { "hh.backend" },
  { "backends", "harness" },
  { "hh.api.verbs" },
  { "hh.house" },
  { "hh.ui" },
  { "hh.doors" },
  { "hh.api" },
  { "hh" },
  { "hh.plugins" },
  { "hh.doctor" },
  { "hh.cli" },
  { "hh.boot" },
}
local KINDS = { ["hh.plugins"] = "plugins", ["hh.providers"] = "providers", harness = "harness", backends = "backends" }

---@param module string
---@return integer? rank
---@return string? layer
local function layer_of(module)
  for rank, names in ipairs(LAYERS) do
    for _, name in ipairs(names) do
      if module == name or name ~= "hh" and module:sub(1, #name + 1) == name .. "." then
        return rank, name
      end
    end
  end
end

local faults, requires = {}, {}

---@param where string
---@param kind string
---@param wanted string
local function hold_to_public(where, kind, wanted)
  if not public.allows(kind, wanted) then
    table.insert(faults, ("%s: %s is not offered to %s; see docs/modules.md"):format(where, wanted, kind))
  end
end

---@param where string
---@param module string
---@param wanted string what it requires
local function judge(where, module, wanted)
  local rank, layer = layer_of(module)
  local other_rank, other = layer_of(wanted)
  if KINDS[layer] then
    hold_to_public(where, KINDS[layer], wanted)
  end
  if other_rank and other ~= layer and other_rank >= rank then
    table.insert(faults, ("%s: %s may not require %s, which is not in an earlier layer"):format(where, layer, wanted))
  end
end

---@param path string
---@param source string
local function read_lua(path, source)
  local module = path:gsub("^.-lua/", ""):gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")
  requires[module] = {}
  if not layer_of(module) then
    table.insert(faults, ("%s is in no layer; add it to tools/layers.lua and docs/architecture.md"):format(path))
  end
  for _, required in ipairs(public.required_by(source)) do
    table.insert(requires[module], required.module)
    if layer_of(module) then
      judge(("%s:%d"):format(path, required.line), module, required.module)
    end
  end
end

---A file in config/ has a plugin's modules, unless its annotation says that it is a backend or a harness.
---@param path string
---@param source string
local function read_example(path, source)
  local kind = ({ Backend = "backends", Harness = "harness" })[source:match("\n%-%-%-@type hh%.(%a+)\nreturn")]
  for _, required in ipairs(public.required_by(source)) do
    hold_to_public(("%s:%d"):format(path, required.line), kind or "plugins", required.module)
  end
end

local c_sources, definers = {}, {} -- by path without its suffix; by function

---@param unit string
---@param source string
local function read_c(unit, source)
  source = source:gsub("/%*.-%*/", "")
  c_sources[unit] = (c_sources[unit] or "") .. source
  for start, name in source:gmatch("\n(%a[%w_ *]-)([%w_]+)%b() {") do
    definers[name] = not start:find("^static") and unit or definers[name]
  end
end

for _, path in ipairs(arg) do
  local source, unit = assert(io.open(path)):read("a"), path:match("(.*)%.[ch]$")
  if unit then
    read_c(unit, source)
  elseif path:find("^config/") then
    read_example(path, source)
  else
    read_lua(path, source)
  end
end

for unit, source in pairs(c_sources) do
  local used = {}
  for header in source:gmatch('#include "(.-)%.h"') do
    used[unit:gsub("[^/]*$", "") .. header] = true
  end
  for name in source:gmatch("([%w_]+)%(") do
    used[definers[name] or unit] = true
  end
  used[unit], requires[unit] = nil, {}
  for other in pairs(used) do
    table.insert(requires[unit], other)
  end
end

local trail, finished = {}, {}

---@param module string
local function find_cycles(module)
  for index, earlier in ipairs(trail) do
    if earlier == module then
      return table.insert(faults, ("a cycle: %s > %s"):format(table.concat(trail, " > ", index), module))
    end
  end
  if not finished[module] then
    table.insert(trail, module)
    for _, wanted in ipairs(requires[module] or {}) do
      find_cycles(wanted)
    end
    finished[table.remove(trail)] = true
  end
end
for module in pairs(requires) do
  find_cycles(module)
end

table.sort(faults)
io.stderr:write(table.concat(faults, "\n"), faults[1] and "\n" or "")
os.exit(faults[1] and 1 or 0)
