-- git's two servers, for a driver's `git clone`, `fetch` and `push`: the command that serves a request.
local inside = require("hh.workspace.git.inside")

-- Arguments: the server, and the folder. A push to the checked-out branch updates its files, if they are clean.
local SERVE = [[
cd "$2" 2>/dev/null || cd "${2%.git}" 2>/dev/null || { echo "there is no folder $2" >&2 && exit 1; }
guard
setting core.alternateRefsCommand true
setting receive.denyCurrentBranch updateInstead
setting receive.autogc false
setting uploadpack.allowFilter true
exec git "$1" .]]

local service = {}

---@class hh.GitRequest
---@field server "upload-pack"|"receive-pack"
---@field path string
---@field protocol? string

---Reads the command that git sends over ssh. No shell does.
---@param command string
---@param env table<string, string> the client's
---@return hh.GitRequest?
function service.parse(command, env)
  local server, quoted = command:match("^git[ -](%l+%-pack) '(.*)'$")
  if server == "upload-pack" or server == "receive-pack" then
    local protocol = (env.GIT_PROTOCOL or ""):match("^version=%d$")
    return { server = server, path = quoted:gsub("'\\(['!])'", "%1"), protocol = protocol }
  end
end

---Starts the server as a member's own account.
---@param sandbox hh.Sandbox
---@param member string
---@param request hh.GitRequest
---@return hh.SandboxProcess?
---@return string? problem
function service.start(sandbox, member, request)
  -- "/workspace" means the workspace on every backend, as do an empty path and "/".
  local path = request.path:gsub("^/?workspace%.git$", ""):gsub("^/?workspace%f[/\0]", "."):gsub("^/$", "")
  path = path:find("^/") and path or sandbox.workspace .. "/" .. path
  local options = { member = member, plain = true, env = { GIT_PROTOCOL = request.protocol } }
  return sandbox:spawn(inside.command(SERVE, { request.server, path }), options)
end

return service
