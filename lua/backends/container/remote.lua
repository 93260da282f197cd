-- An engine elsewhere, which `sandbox.options` name by `host` or `connection`. All the rooms of one hh process
-- share the way to it.
local Mutex = require("hh.backend").Mutex
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local schema = require("hh.backend").schema
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local tunnel = require("backends.container.tunnel")

---@class hh.Remote
---@field name string as the room file has it
---@field url string for the engine's client. Until `reach` has succeeded, nothing answers there
---@field private socket string this end of the tunnel
---@field private mutex hh.Mutex
---@field private attempts integer that have ended
---@field private problem? string the last one's
---@field private ssh? hh.Process
local Remote = {}
Remote.__index = Remote

local known = {} ---@type table<string, hh.Remote>

---@param engine hh.EngineOptions
---@return table<string, hh.Rule> the options with which a room file can send this engine's commands elsewhere
function Remote.rules(engine)
  if not engine.host_flag then
    return {}
  end
  local form = engine.socket and "[/SOCKET]" or "/SOCKET"
  return {
    host = schema.text(("ssh://[USER@]HOST[:PORT]%s, unix://PATH or tcp://HOST:PORT"):format(form), function(url)
      local address = tunnel.parse(url)
      return address and (address.path or engine.socket) or url:find("^unix:///.") or url:find("^tcp://[^@]+$")
    end),
    connection = engine.connection and schema.text("a connection's name", "^%w"),
    ssh_flags = schema.list(schema.string),
  }
end

---@param program string
---@param options hh.ContainerOptions
---@return hh.Remote? unless they name none
function Remote.of(program, options)
  local name = options.host or options.connection
  if not name then
    return nil
  end
  local key = json.encode({ program, name, options.ssh_flags or {} })
  if not known[key] then
    local socket = paths.runtime("engines", text.token(6))
    local fields = { name = name, socket = socket, url = "unix://" .. socket, mutex = Mutex.new(), attempts = 0 }
    known[key] = setmetatable(fields, Remote)
  end
  return known[key]
end

---@private
---@param engine hh.Engine
---@return string? problem
function Remote:open(engine)
  local found, problem = { url = self.name }, nil ---@type { url: string, identity?: string }?, string?
  if engine.options.connection then
    found, problem = engine.connection(self.name)
  end
  if not found then
    return problem
  elseif not found.url:find("^ssh:") then
    self.url = found.url
    return nil
  end
  local address = tunnel.parse((found.url:gsub("%?.*", "")))
  if not (address and (address.path or engine.socket)) then
    return ("the connection %s is to %s, which names no host and socket. Add it again."):format(self.name, found.url)
  end
  address.path = address.path or engine.socket
  local flags = tables.join(engine.options.ssh_flags or {}, found.identity and { "-i", found.identity } or {})
  self.ssh, problem = tunnel.open(address, self.socket, flags)
  return problem
end

---Opens the way, unless it is open. Those who wait for one attempt share its outcome.
---@param engine hh.Engine
---@return boolean? ok
---@return string? problem
function Remote:reach(engine)
  local attempts = self.attempts
  local _ <close> = self.mutex:lock()
  if self.ssh and self.ssh.code then
    self.ssh:close()
    self.ssh = nil
  end
  local is_open = self.ssh or self.url ~= "unix://" .. self.socket
  if not is_open and attempts == self.attempts then
    self.problem = self:open(engine)
    self.attempts = attempts + 1
  end
  return not self.problem or nil, self.problem
end

---@param side any the Client or the Server of what `version` prints
---@return string? cpu
local function cpu(side)
  return tables.typed(side, "string", "Arch") or (tables.typed(side, "string", "OsArch") or ""):match("/(.+)")
end

---Does the engine answer, and can it run the programs that hh brings from this machine?
---@param engine hh.Engine
---@return boolean? ok
---@return string? problem
function Remote:check(engine)
  local reached, cause = self:reach(engine)
  if not reached then
    return nil, cause
  end
  local output, problem = engine:run({ "version", "--format", "{{json .}}" })
  if not output then
    local advice = "%s does not answer at %s. There, its service must run, and the account must be able to open its "
      .. "socket%s. (%s)"
    return nil, advice:format(engine.engine, self.name, self.ssh and ", with sshd's forwarding on" or "", problem)
  end
  local versions = json.decode(output)
  local here, there = cpu(tables.at(versions, "Client")), cpu(tables.at(versions, "Server"))
  if here and there and here ~= there then
    local refusal = "%s has the CPU type %s, and hh's helper is built for %s. Run hh on a machine of that type."
    return nil, refusal:format(self.name, text.brief(there, 40), here)
  end
  return true
end

return Remote
