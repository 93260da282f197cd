-- Starts the helper again after its link has broken, if the sandbox still lives.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local RECONNECTS, RECONNECT_SECONDS = 3, 60 -- if the helper dies more often than this, the sandbox counts as dead

---@param sandbox hh.Sandbox
---@param cause string why the link broke
---@param losses number[] when it broke before; this adds to it
---@param context hh.BackendContext
---@return string? death why the sandbox is lost
return function(sandbox, cause, losses, context)
  local expected = sandbox.restarting
  if sandbox.backend.recover then
    local alive, death = sandbox.backend.recover(sandbox.instance, context)
    if not alive then
      return tostring(death)
    end
  end
  local _ <close> = sandbox.saving:lock()
  if not expected then
    tables.keep(losses, fiber.now(), RECONNECTS + 1)
  end
  if #losses > RECONNECTS and fiber.now() - losses[1] < RECONNECT_SECONDS then
    return ("its helper keeps failing (%s)"):format(cause)
  end
  local ok, problem = sandbox:connect()
  if not ok then
    return problem
  end
  local what = expected and "The sandbox restarted" or ("The link to the sandbox broke (%s) and is back"):format(cause)
  sandbox.room:notice(expected and "info" or "warn", what .. ". Files are safe; the shell is a new one.")
end
