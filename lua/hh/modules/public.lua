-- The modules that backends, harnesses, providers and plugins may require. Every other is private, and may change.
-- docs/modules.md describes them, `hh check` holds users' files to them, and tools/layers.lua holds hh's own.
local public = {}

local ALL = { backends = true, harness = true, providers = true, plugins = true }
local ADAPTERS = { backends = true, harness = true, providers = true }

---Each module, and the kinds that may require it. A name that ends in a dot stands for a folder.
---@type table<string, table<string, boolean>>
public.MODULES = {
  ["hh"] = { plugins = true },
  ["hh.util.tables"] = ALL,
  ["hh.util.text"] = ALL,
  ["hh.util.json"] = ADAPTERS,
  ["hh.util.fs"] = ADAPTERS,
  ["hh.util.paths"] = ADAPTERS,
  ["hh.async.fiber"] = ADAPTERS,
  ["hh.async.process"] = ADAPTERS,
  ["luv"] = ADAPTERS,
  ["hh.backend"] = { backends = true },
  ["hh.harness"] = { harness = true },
  ["hh.acp"] = { harness = true },
  ["backends."] = { backends = true },
  ["harness."] = { harness = true },
  ["hh.providers."] = { providers = true },
}

---@param kind string? a file of any other kind, such as a script, may require them all
---@param module string
---@return boolean
function public.allows(kind, module)
  for name, kinds in pairs(public.MODULES) do
    if (module == name or name:sub(-1) == "." and module:sub(1, #name) == name) and (kinds[kind] or not ALL[kind]) then
      return true
    end
  end
  return false
end

---@param source string Lua
---@return { module: string, line: integer }[] each module that it requires by a literal name
function public.required_by(source)
  local found, number = {}, 0
  for line in source:gmatch("[^\n]*") do
    number = number + 1
    for module in line:gsub("^%s*%-%-.*", ""):gmatch([=[%f[%w_]require%s*[(,]?%s*["']([%w_./-]*[%w_])["']]=]) do
      table.insert(found, { module = module:gsub("/", "."), line = number })
    end
  end
  return found
end

return public
