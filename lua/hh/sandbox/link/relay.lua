-- Runs one of the helper's commands over a link of its own, for a backend whose `exec` needs a heartbeat.
-- A bare command has no way to send one.
local Link = require("hh.sandbox.link")

local relay = {}

---@class hh.Relay
---@field link string[] the host command that starts the helper's link
---@field inside string[] the command
---@field heartbeat number

---@param plan hh.Relay
---@param scope hh.Fiber the link ends with it, if not before
---@return hh.Running?
---@return string? problem
function relay.spawn(plan, scope)
  local link, problem = Link.open(plan.link, scope, plan.heartbeat)
  if not link then
    return nil, problem
  end
  -- A link that ends kills what it started. That must be the shell, so that the command can clean up.
  local argv = { "/bin/sh", "-c", '"$@"; exit', "sh", table.unpack(plan.inside) }
  local remote, cause = link:spawn({ argv = argv, env = { "PATH=/usr/bin:/bin" }, cwd = "/" })
  if not remote then
    link:close()
    return nil, cause
  end
  local running = { stdin = remote.stdin, stdout = remote.stdout, stderr = remote.stderr }
  function running.wait()
    return remote:wait()
  end
  function running.close()
    link:close()
  end
  return (setmetatable(running, { __close = running.close }))
end

return relay
