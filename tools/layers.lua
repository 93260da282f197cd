-- Checks the layering in docs/architecture.md: a file requires only what is in its own layer or an
-- earlier one, no two files require each other, and a built-in plugin requires only what a user's may.
--
--   lua5.4 tools/layers.lua FILE…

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
  { "hh.providers" },
  { "hh.model" },
  { "hh.agent" },
  { "hh.acp" },
  { "hh.gates" },
  { "hh.record" },
  { "hh.config" },
  { "backends", "harness" },
  { "hh.handle" },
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
local FOR_PLUGINS = { hh = true, ["hh.util.tables"] = true, ["hh.util.text"] = true }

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
---@param module string
---@param wanted string what it requires
local function judge(where, module, wanted)
  local rank, layer = layer_of(module)
  local other_rank, other = layer_of(wanted)
  if layer == "hh.plugins" and not FOR_PLUGINS[wanted] then
    table.insert(faults, ("%s: a plugin may not require %s; publish a verb in lua/hh/handle/"):format(where, wanted))
  elseif other_rank and other ~= layer and other_rank >= rank then
    table.insert(faults, ("%s: %s may not require %s, which is not in an earlier layer"):format(where, layer, wanted))
  end
end

for _, path in ipairs(arg) do
  local module, number = path:gsub("^.-lua/", ""):gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", "."), 0
  requires[module] = {}
  if not layer_of(module) then
    table.insert(faults, ("%s is in no layer; add it to tools/layers.lua and docs/architecture.md"):format(path))
  end
  for line in io.lines(path) do
    number = number + 1
    for wanted in line:gsub("^%s*%-%-.*", ""):gmatch([[require%s*%(?%s*["']([%w_.-]*[%w_])["']%s*%)?]]) do
      table.insert(requires[module], wanted)
      if layer_of(module) then
        judge(("%s:%d"):format(path, number), module, wanted)
      end
    end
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
