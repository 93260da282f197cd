-- Reads `sandbox.build`: a Dockerfile, or a devcontainer.json. The latter comes with a repository, so only the
-- keys named here leave this file, and none of them reaches the host or the engine.
--
-- The Dev Containers CLI never sees that file, only a description with an image, features and users. So a key that a
-- later CLI adds cannot reach the host either.
local jsonc = require("hh.util.jsonc")
local keys = require("hh.sandbox.image.devcontainer.keys")
local paths = require("hh.util.paths")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local FILE_BYTES = 1024 * 1024

---An image to make. It starts from `dockerfile` or from `image`.
---@class hh.Build
---@field file string the one that the room file names
---@field dockerfile? string
---@field context? string the folder that it may copy from
---@field public private? boolean it may copy private files too
---@field args table<string, string>
---@field target? string
---@field image? string
---@field project? string the folder that a devcontainer.json belongs to
---@field devcontainer? table that file's keys, with the host's variables taken out
---@field unset? string[] the variables to which its `remoteEnv` gives null
---@field ignored string[] what it asks for and does not get

local build = {}

local word = schema.type("a string", "string", "number", "boolean")
local object = schema.type("an object", "table")
local SHAPES = {
  image = schema.string,
  features = schema.map(schema.string, schema.type("an object of options", "table", "string", "boolean")),
  overrideFeatureInstallOrder = schema.list(schema.string),
  containerEnv = schema.map(schema.string, word),
  remoteEnv = schema.map(schema.string, word),
  remoteUser = schema.string,
  containerUser = schema.string,
  build = object,
}
local BUILD_SHAPES = {
  dockerfile = schema.string,
  context = schema.string,
  target = schema.string,
  args = schema.map(schema.text("a variable's name", "^[%a_][%w_]*$"), word),
}

---Checks the keys that hh reads, and lets the others be.
---@param shapes table<string, hh.Rule>
---@param value table
---@param file string
---@return string? problems
local function misshapen(shapes, value, file)
  local known = {}
  for key in pairs(shapes) do
    known[key] = value[key]
  end
  return schema.check(schema.record(shapes), known, file)
end

---@param file string
---@return string the folder that holds .devcontainer/, or else the file
local function project_of(file)
  return file:match("^(.+)/%.devcontainer/") or paths.parent(file)
end

---A path from a devcontainer.json, with its links followed.
---@param result hh.Build
---@param key string
---@param path string
---@return string?
---@return string? problem
local function in_project(result, key, path)
  local real = uv.fs_realpath(paths.resolve(path, paths.parent(result.file)))
  if not real then
    return nil, ("%s: %s names %s, which does not exist"):format(result.file, key, text.brief(path, 200))
  elseif (real .. "/"):sub(1, #result.project + 1) ~= result.project .. "/" then
    local refusal = "%s: %s leads out of %s, and a build gets no other file of this machine. Move it inside"
    return nil, refusal:format(result.file, key, result.project)
  end
  return real
end

---@param result hh.Build
---@param config table
---@return hh.Build?
---@return string? problem
local function with_dockerfile(result, config)
  local wanted = tables.merge({ dockerfile = config.dockerFile, context = config.context }, config.build)
  local problem = misshapen(BUILD_SHAPES, wanted, result.file)
  if problem then
    return nil, problem
  elseif not wanted.dockerfile then
    result.image = config.image
    return config.image and result, not config.image and result.file .. " needs `image` or `build.dockerfile`" or nil
  end
  result.dockerfile, problem = in_project(result, "build.dockerfile", wanted.dockerfile)
  if result.dockerfile and result.dockerfile:find("%.in$") then
    local refusal = "%s: build.dockerfile ends in .in, so it could #include any file of this machine. Rename it"
    return nil, refusal:format(result.file)
  elseif result.dockerfile then
    result.context, problem = in_project(result, "build.context", wanted.context or ".")
  end
  result.target, result.args = wanted.target, wanted.args or {}
  return result.context and result, problem
end

---@param file string
---@return hh.Build?
---@return string? problem
local function devcontainer(file)
  if assert(uv.fs_stat(file)).size > FILE_BYTES then
    return nil, ("%s is larger than %s, which no devcontainer.json is"):format(file, text.size(FILE_BYTES))
  end
  local config, problem = jsonc.read(file)
  if type(config) ~= "table" or config[1] ~= nil then
    return nil, ("%s must be a JSON object%s"):format(file, problem and ": " .. problem or "")
  elseif config.dockerComposeFile then
    local refusal = "%s uses Docker Compose, and a sandbox is one container. Name that service's Dockerfile in "
      .. "sandbox.build, and start the others with sandbox.start"
    return nil, refusal:format(file)
  end
  problem = misshapen(SHAPES, config, file)
  if problem then
    return nil, problem
  end
  local result = { file = file, project = project_of(file), args = {}, ignored = keys.ignored(config) }
  local remote = tables.typed(jsonc.read(file, true), "table", "remoteEnv") or {}
  result.unset = tables.filter(tables.keys(remote), function(name)
    return config.remoteEnv[name] == nil
  end)
  result.devcontainer = keys.without_host(config, result.project:match("[^/]*$"), result.ignored)
  return with_dockerfile(result, result.devcontainer)
end

---@param path string
---@return hh.Build?
---@return string? problem
function build.read(path)
  local file = uv.fs_realpath(path)
  if not file or assert(uv.fs_stat(file)).type ~= "file" then
    return nil, ("%s is not a file. sandbox.build names a Dockerfile or a devcontainer.json"):format(path)
  elseif path:lower():find("%.json$") then
    return devcontainer(file)
  end
  return { file = file, dockerfile = file, context = paths.parent(path), args = {}, ignored = {} }
end

return build
