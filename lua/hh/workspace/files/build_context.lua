-- Keeps private files out of an image's build. No ignore file binds every engine and every instruction, so a
-- folder that has such files is copied without them, and the engine sees only the copy.
local fs = require("hh.util.fs")
local private = require("hh.workspace.files.private")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local transfer = require("hh.workspace.files.transfer")
local uv = require("luv")

-- Arguments: the folder, the copy, then tar's choice of files. A file that cannot be read is left to the
-- build to miss. The engine needs the ignore files even where they list themselves.
local COPY = [[
set -o pipefail
from=$1 to=$2 && shift 2
tar -cf - -C "$from" --ignore-failed-read --anchored --no-wildcards-match-slash "$@" | tar -xpof - -C "$to"
for name in .dockerignore .containerignore; do
  [ ! -f "$from/$name" ] || cp --remove-destination "$from/$name" "$to"
done]]

local build_context = {}

---tar's arguments for the plain lines of .dockerignore, which spare the copy a project's bulk. The engine still
---applies the whole file.
---@param build hh.Build
---@return string[]
local function ignored_by_engine(build)
  local folder, file, arguments = build.context, build.dockerfile, {}
  if
    tables.first({ folder .. "/.containerignore", file .. ".containerignore", file .. ".dockerignore" }, fs.exists)
  then
    return arguments -- an engine may read that one in its place
  end
  for line in (fs.read_text(folder .. "/.dockerignore") or ""):gmatch("[^\n]+") do
    local pattern = text.trim(line):gsub("^/", ""):gsub("/$", "")
    if pattern:find("^!") then -- an exception, which may be to any line above it
      arguments = {}
    elseif pattern:find("^[%w_.*/-]+$") and not pattern:find("%*%*") and not pattern:find("^[./]*$") then
      table.insert(arguments, "--exclude=./" .. pattern)
    end
  end
  return arguments
end

---The private files that a build does not get. It names them in the room.
---@param build hh.Build
---@param folder string its context, or the folder of its local features
---@param context hh.BackendContext
---@return string[]? names below the folder
---@return string? problem
function build_context.left_out(build, folder, context)
  if build.private then
    return {}
  end
  local survey, problem = private.survey(folder)
  if not survey then
    return nil, ("cannot build from %s: %s"):format(folder, problem)
  end
  local real = uv.fs_realpath(folder) or folder
  local names = tables.filter(survey.secret, function(name)
    return real .. "/" .. name ~= build.file and real .. "/" .. name ~= build.dockerfile
  end)
  if names[1] then
    local notice = "Left out of the build, as private: %s. sandbox.build = { PATH, private = true } includes them."
    context.notice("info", notice:format(text.list(names)))
  end
  return names
end

---@param build hh.Build with a Dockerfile
---@param scratch string an empty folder, which must outlast the build
---@param context hh.BackendContext
---@return string? folder to build from: the build's own if that has nothing private, or else a copy
---@return string? problem
function build_context.prepare(build, scratch, context)
  local folder = assert(build.context)
  local names, problem = build_context.left_out(build, folder, context)
  if not (names and names[1]) then
    return names and folder, problem
  end
  local copy, selection, excluded = assert(fs.mkdir(scratch .. "/context")), transfer.select_files({ without = names })
  local argv = tables.join({ "bash", "-ec", COPY, "bash", folder, copy }, ignored_by_engine(build), selection)
  local copied, cause = process.output(argv, { stdin = excluded, env = { TAR_OPTIONS = false, LC_ALL = "C" } })
  return copied and copy, cause and ("cannot copy %s without its private files: %s"):format(folder, cause)
end

return build_context
