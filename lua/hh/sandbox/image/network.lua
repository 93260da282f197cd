-- The room's way out, for the steps of a build. They get its list and, since nobody knows their image's apt sources
-- yet, the usual distributions' mirrors and this machine's.
local Sandbox = require("hh.sandbox")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MIRRORS = "deb.debian.org security.debian.org archive.ubuntu.com security.ubuntu.com ports.ubuntu.com "
  .. "dl-cdn.alpinelinux.org http.kali.org kali.download deb.parrot.sh"

---@return string[] urls
local function mirrors()
  local argv = { "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)" }
  local found = {}
  for url in (MIRRORS:gsub("%S+", "http://%0/ https://%0/")):gmatch("%S+") do
    found[url] = true
  end
  for _, url in ipairs(text.matches(process.output(argv, { timeout = 10 }), "%S+")) do
    found[url] = true
  end
  return tables.keys(found)
end

---Serves the proxy and the name server in an instance, until the calling fiber ends.
---@param room hh.Room
---@param plan hh.LaunchPlan
---@param instance hh.Instance with nothing in it but the helper
---@param servers hh.Servers
---@return table<string, string>? variables that lead to the proxy
---@return string? problem
return function(room, plan, instance, servers)
  local without_a_shell = setmetatable({ passes_fds = false }, { __index = plan.backend })
  local gate = Sandbox.new(room, tables.merge(plan, { backend = without_a_shell }), instance, servers)
  servers.proxy:reset({ mode = "allowlist", mirrors = mirrors() }) -- under "none" too, or nothing could be installed
  gate:at_end(function()
    servers.proxy:reset({ mode = plan.network, mirrors = {} })
  end)
  local connected, problem = gate:connect()
  return connected and gate:proxy_variables() or nil, problem
end
