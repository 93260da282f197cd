-- The programs that harnesses say they need: fetching each on the host, and putting it into a sandbox.
local Progress = require("hh.sandbox.progress")
local Sandbox = require("hh.sandbox")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local pipeline = require("hh.async.pipeline")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

-- Its arguments are the program's path, and the stamp that names this version of it.
local INSTALL = [[
{ cat >"$1.new" && chmod 755 "$1.new" && mv -f "$1.new" "$1" && printf %s "$2" >"$1.stamp"; } ||
  { rm -f "$1.new"; exit 1; }]]
local UNPACK = [[
rm -rf "$1" "$1.stamp"
{ mkdir "$1" && tar -xof - -C "$1" && chmod -R a+rX,go-w "$1" && printf %s "$2" >"$1.stamp"; } ||
  { rm -rf "$1"; exit 1; }]]

---One item of a harness's `needs`.
---@class hh.Program
---@field name string its file name in hh's folder in the sandbox
---@field title? string its name in messages
---@field fetch string a script on the host that prints the path of its file or folder, and downloads it unless given --cached
---@field version? string[] a command on the host that prints which version that is, for `hh doctor`
---@field always? boolean it goes into every prepared image; any other is copied in when an agent first needs it
---@field files? fun(): string[] more files on the host that a prepared image depends on
---@field variables? fun(): table<string, string> for sandbox-bootstrap.sh

local programs = {}

---@param name string of a harness
---@return hh.Program[] those that it needs
function programs.of(name)
  local harness = modules.find("harness", name) ---@type hh.Harness?
  return harness and harness.needs or {}
end

---@return hh.Program[] those that go into every prepared image
function programs.always()
  local by_name = {}
  for _, harness in ipairs(modules.names("harness")) do
    for _, program in ipairs(programs.of(harness)) do
      by_name[program.name] = by_name[program.name] or program.always and program or nil
    end
  end
  return tables.values(by_name)
end

---@param program hh.Program
---@param progress fun(line: string)
---@return string? path on the host, where it is downloaded the first time
---@return string? problem
function programs.fetch(program, progress)
  local path, problem = process.follow({ program.fetch }, progress)
  return path and text.trim(path), problem
end

---@param name string of a program that goes into every image
---@return string? path on the host, if it has been fetched
function programs.cached(name)
  for _, program in ipairs(programs.always()) do
    if program.name == name then
      local path = process.output({ program.fetch, "--cached" })
      return path and text.trim(path)
    end
  end
end

---For a backend that uses the host's files. It fetches nothing, and tells the room of each program that is missing.
---@param context hh.BackendContext
---@return table<string, string> paths on the host by name, as an instance gives them
function programs.all_cached(context)
  local found = {}
  for _, program in ipairs(programs.always()) do
    found[program.name] = programs.cached(program.name)
    if not found[program.name] then
      local words = "%s is not here yet, so agents that need it will use the simple harness. %s fetches it."
      context.notice("info", words:format(program.title or program.name, program.fetch))
    end
  end
  return found
end

---Gives the sandbox this version of a program, unless it has it. That is the bulk of a snapshot's provisioning.
---@param sandbox hh.Sandbox
---@param program hh.Program
---@param progress fun(line: string)
---@return boolean? ok
---@return string? problem
function programs.supply(sandbox, program, progress)
  local script, unreadable = fs.read(program.fetch)
  if not script then
    return nil, unreadable
  end
  local inside, stamp = sandbox:program(program.name), text.digest(script)
  local check = { "sh", "-c", 'test -x "$1" && cat "$1.stamp"', "sh", inside }
  if process.succeeded(sandbox:administer(check)) == stamp then
    return true
  end
  local path, problem = programs.fetch(program, progress)
  if not path then
    return nil, problem
  end
  local found = assert(uv.fs_stat(path))
  local is_folder = found.type == "directory"
  local argv = { "sh", "-c", is_folder and UNPACK or INSTALL, "sh", inside, stamp }
  local writer <close>, cause = sandbox:spawn(argv, Sandbox.AS_ADMIN)
  if not writer then
    return nil, cause
  end
  local reader <close> = assert(process.spawn(is_folder and { "tar", "-cf", "-", "-C", path, "." } or { "cat", path }))
  problem = pipeline.carry(pipeline.watch(reader), pipeline.watch(writer), function(sent)
    local done = is_folder and ("%d MB"):format(sent // 50e6 * 50) or Progress.percent(sent, found.size)
    progress(("Copying %s into the sandbox: %s"):format(program.title or program.name, done))
  end)
  return not problem or nil, problem
end

return programs
