-- `require("hh")`: the API for scripts. docs/scripting.md describes it.
local config = require("hh.config.room")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local options = require("hh.util.options")
local paths = require("hh.util.paths")
local private = require("hh.workspace.files.private")
local process = require("hh.async.process")
local request = require("hh.http.request")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local EXEC_OPTIONS = { "stdin", "cwd", "env", "timeout", "limit", "on_stdout", "on_stderr", "fds", "inherit" }

---@class hh
local hh = {
  version = sys.version,
  json = { encode = frame.encode, object = frame.object, null = frame.null },
  sleep = fiber.sleep,
  spawn = fiber.spawn,
  defer = fiber.defer,
  timeout = fiber.timeout,
  parallel = fiber.map,
  race = fiber.race,
  now = fiber.now,
  http = request.send,
  has_private_name = private.has_private_name,
}

---@param json string
---@param settings? { keep_null?: boolean } null comes back as `hh.json.null`, not as nil
---@return any
---@return string? problem with its line and column
function hh.json.decode(json, settings)
  options.check(settings, { "keep_null" }, "hh.json.decode")
  return frame.decode(text.decode(json), type(settings) == "table" and settings.keep_null)
end

---Runs a command on the host, to its end. An exit code other than 0 is a result, not a failure.
---@param argv string[]
---@param settings? hh.RunOptions
---@return hh.RunResult?
---@return string? problem
---@return string? code
---@return hh.Output? so_far after a time-out
function hh.exec(argv, settings)
  options.check(settings, EXEC_OPTIONS, "hh.exec")
  return process.run(argv, settings)
end

---Opens a room, with its agents and its sandbox ready. It closes when its variable does, or when the
---fiber that opened it ends. It raises if the room cannot open.
---@param room? hh.RoomFile|string a table, whose paths are relative to the script, or a room file
---@return hh.LocalRoom
function hh.room(room)
  local settings, problem
  if type(room) == "string" then
    settings, problem = config.load(room)
  else
    settings, problem = config.from_table(tables.merge(room), paths.script or ".", "hh.room")
  end
  if not settings then
    error(problem, 2)
  end
  settings.name = settings.name or ("run-" .. text.token(4))
  local opened, cause = require("hh.api.local").open(settings)
  if not opened then
    error(cause, 2)
  end
  return opened
end

---Joins a running room. It raises if it cannot.
---@param where? string the name or socket of a room on this machine, or an invite
---@param login? { name?: string, password?: string, identity?: string } without a name, a local room takes you for its owner
---@return hh.Seat
function hh.connect(where, login)
  options.check(login, { "name", "password", "identity" }, "hh.connect")
  local seat, problem = require("hh.api.remote")(where, login or {})
  if not seat then
    error(problem, 2)
  end
  return seat
end

return hh
