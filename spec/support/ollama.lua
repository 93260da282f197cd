-- A real Ollama, with a model folder of its own in hh's cache. It has one small model under two names: Ollama.MODEL,
-- and Ollama.NO_TOOLS, whose template knows no tools.
local Server = require("spec.support.model_server")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local wait = require("spec.support.wait")

local Ollama = { MODEL = "smol", NO_TOOLS = "smol-plain", __close = Server.close }
Ollama.__index = setmetatable(Ollama, Server)

-- It takes the likeliest word, since the openai and anthropic providers leave the temperature at 1.
local PLAIN = [[
PARAMETER top_k 1
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""]]

-- Runs Ollama's own client. `host` is its OLLAMA_HOST.
function Ollama:command(arguments, host)
  local env = { OLLAMA_HOST = host or self.host, HOME = self.folder }
  return process.output({ self.program, table.unpack(arguments) }, { env = env })
end

function Ollama:create(name, source, ...)
  local scratch <close> = fs.scratch()
  assert(fs.write(scratch.path .. "/Modelfile", source))
  assert(self:command({ "create", name, "--file", scratch.path .. "/Modelfile", ... }))
end

function Ollama.start()
  local self = setmetatable(Server.new("ollama"), Ollama)
  local folder = self.folder
  self.program = folder .. "/server/bin/ollama"
  local env = { OLLAMA_HOST = self.host, OLLAMA_MODELS = folder .. "/models", OLLAMA_NO_CLOUD = "1", HOME = folder }
  self:run({ self.program, "serve" }, env)
  wait("Ollama to listen", function()
    return self:command({ "list" }), self.log
  end, 120)
  return self
end

-- Makes Ollama.MODEL and Ollama.NO_TOOLS from one of the downloaded models.
function Ollama:import(model)
  local name = model:lower()
  if not assert(self:command({ "list" })):find(name .. ":", 1, true) then
    self:create(name, ("FROM %s/%s"):format(self.folder, model), "--quantize", "q8_0")
  end
  local threads = os.getenv("HH_MODEL_THREADS") or "0" -- which leaves it to Ollama
  local settings = assert(fs.read(paths.shipped("spec/model/Modelfile")))
  self:create(Ollama.MODEL, ("FROM %s\nPARAMETER num_thread %s\n%s"):format(name, threads, settings))
  self:create(Ollama.NO_TOOLS, ("FROM %s\n%s"):format(Ollama.MODEL, PLAIN))
end

return Ollama
