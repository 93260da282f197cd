-- Decides where the sandbox may connect: first by name, with the list, the owner and the policy, then
-- by the address that the name resolves to. hh.gates.egress.proxy speaks the protocol.
local Allowlist = require("hh.gates.egress.allowlist")
local Asking = require("hh.gates.egress.asking")
local Log = require("hh.gates.egress.log")
local Loopback = require("hh.gates.egress.loopback")
local Mirrors = require("hh.gates.egress.mirrors")
local Resolver = require("hh.gates.egress.resolver")
local address = require("hh.gates.egress.address")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local proxy = require("hh.gates.egress.proxy")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")

local CONNECTION_LIMIT = 256
local PORT_LIMIT = 16 -- of one name, for programs that ignore the proxy
local SSH_PORT = 22
local USUAL_PORTS = { SSH_PORT, 80, 443 }

---@class hh.Refusal
---@field reason string
---@field cure? string the command that would allow it
---@field unasked? boolean it is not listed, and the owner has had no say

---What the policy learns of a request to one of the room file's APIs.
---@alias hh.ApiFields { api: string, method: string, path: string }

---One request or tunnel under way.
---@class hh.Passage
---@field target hh.Target
---@field address? string where it is connected, unless that is the host's own proxy
---@field api? hh.ApiFields
---@field fiber hh.Fiber

---@class hh.Egress
---@field list hh.Allowlist
---@field log hh.EgressLog
---@field mode "allowlist"|"none"|"open"
---@field asking boolean what is not listed is put to the owner
---@field mirrors hh.Mirrors
---@field passages table<hh.Passage, true>
---@field private room hh.Room
---@field private provisioning? boolean
---@field private in_mirror_tunnel? boolean provisioning has opened a tunnel to a mirror, in which redirects cannot be seen
---@field private questions hh.EgressQuestions
---@field private loopbacks table<hh.Sandbox, hh.Loopback>
---@field private connections integer
local Egress = {}
Egress.__index = Egress

---@param room hh.Room
---@return hh.Egress
function Egress.new(room)
  local self = setmetatable({
    room = room,
    list = Allowlist.new(room.config.sandbox.allow),
    log = Log.new(room),
    mode = room.config.sandbox.network or "allowlist",
    asking = false,
    mirrors = Mirrors.new({}, room.scope),
    passages = {},
    loopbacks = {},
    connections = 0,
  }, Egress)
  self.questions = Asking.new(room, self)
  room.events:on("policy", function()
    room.scope:start(self.review, self)
  end)
  return self
end

---The shortest command that allows a host.
---@param host string
---@param port integer
---@return string
local function cure(host, port)
  return "/egress allow " .. Allowlist.entry_for(host, port).text
end

---What holds whatever the policy says.
---@private
---@param target hh.Target
---@return hh.Refusal?
function Egress:hard_refusal(target)
  if self.mode == "none" then
    return { reason = 'this sandbox was started with network = "none"' }
  elseif self.list:check(target) == false then
    return { reason = "the owner denied it", cure = cure(target.host, target.port) }
  end
end

---Judges a target by its name. Nothing is resolved before this, since a look-up could itself carry data out.
---@param target hh.Target
---@param may_wait boolean for the owner
---@return hh.Refusal?
function Egress:judge(target, may_wait)
  local on_the_web = target.port == 80 or target.port == 443
  if self.provisioning and (self.mirrors:has(target) or self.in_mirror_tunnel and on_the_web) then
    return nil
  end
  local refusal = self:hard_refusal(target)
  if refusal then
    return refusal
  end
  local listed = self.mode == "open" or self.list:check(target) or self.mirrors:has(target)
  local allowed, reason, asked = true, nil, self.asking
  if not listed and self.asking then
    allowed, reason = self.questions:ask(target, may_wait)
    listed = allowed
  end
  if allowed then
    local fields = { host = target.host, port = target.port, listed = listed }
    allowed, reason = self.room:decide("egress", nil, fields, function(options)
      asked = true
      return self.questions:ask(target, may_wait, options.approvals)
    end)
  end
  -- The list may have changed while the owner thought.
  local barred = self:hard_refusal(target)
  if barred or allowed then
    return barred
  end
  return {
    reason = reason,
    cure = not listed and cure(target.host, target.port) or nil,
    unasked = not (listed or asked),
  }
end

---Puts a refusal on record, and offers the owner to lift it.
---@param target hh.Target
---@param refusal hh.Refusal
function Egress:refuse(target, refusal)
  self.log:note(target, refusal)
  if refusal.unasked then
    self.questions:offer(target)
  end
end

---Judges a look-up, which names no port. Each connection is judged again.
---@param name string
---@return integer[] ports on which one might pass; with none, the name has been refused
function Egress:judge_name(name)
  local ports = self.mode == "none" and {} or self.list:ports(name)
  for _, url in ipairs(self.mirrors:all()) do
    if url.host == name and not self:hard_refusal(url) then
      ports[url.port] = true
    end
  end
  for _, port in ipairs(USUAL_PORTS) do
    if not (ports[port] or self:hard_refusal(assert(targets.parse(name, port)))) then
      local fields = { host = name, port = port, listed = false }
      ports[port] = (self.asking or self.room:consult("egress", nil, fields).verdict) and true or nil
    end
  end
  -- So that `git clone git@…` from a listed site gets its line in chat.
  ports[SSH_PORT] = ports[SSH_PORT] or ports[443]
  if not next(ports) then
    local target = assert(targets.parse(name, 443))
    local refusal = self:judge(target, false)
    if refusal then
      self:refuse(tables.merge(target, { text = name }), refusal)
    end
  end
  return tables.head(tables.keys(ports), PORT_LIMIT)
end

---Judges a request to an API. The room file has listed it, and vouches for its address.
---@param target hh.Target
---@param api hh.ApiFields
---@param is_new boolean or else it is under way, and an earlier yes stands
---@return hh.Refusal?
function Egress:judge_api(target, api, is_new)
  local refusal = self:hard_refusal(target)
  if refusal then
    return refusal
  end
  local fields = tables.merge(api, { host = target.host, port = target.port, listed = true })
  local allowed, reason = self.room:decide("egress", nil, fields, function(options)
    local question = ("Let the sandbox %s %s on the API %s?"):format(api.method, text.brief(api.path, 200), api.api)
    if is_new then
      return self.room:ask(question, tables.merge(options, { host = true }))
    end
    return true
  end)
  local barred = self:hard_refusal(target) -- the list may have changed while the owner thought
  if barred or allowed then
    return barred
  end
  return { reason = reason }
end

---Judges an address that a target leads to.
---@param target hh.Target
---@param numeric string
---@return hh.Refusal?
function Egress:judge_address(target, numeric)
  local class = address.class(numeric)
  local mirror = class ~= "public" and self.mirrors:is_used_by_host(target)
  local listed = self.list:exactly(numeric, target.port)
  local subject = target.numeric and "it is" or "it resolves to " .. numeric .. ","
  if listed == false then
    return { reason = subject .. " an address that the owner denied", cure = cure(numeric, target.port) }
  elseif not (listed or mirror or class == "public") then
    return { reason = ("%s a %s address"):format(subject, class), cure = cure(numeric, target.port) }
  end
end

---For the proxy: a tunnel has been opened.
---@param target hh.Target
function Egress:saw_tunnel(target)
  if self.provisioning and self.mirrors:has(target) then
    self.in_mirror_tunnel = true
  end
end

---Ends what is under way and no longer allowed, and brings the loopback's ports up to date.
function Egress:review()
  for passage in pairs(tables.merge(self.passages)) do
    local target = passage.target
    local refusal
    if passage.api then
      refusal = self:judge_api(target, passage.api, false)
    else
      refusal = self:judge(target, false) or passage.address and self:judge_address(target, passage.address)
    end
    if refusal and self.passages[passage] then
      self.passages[passage] = nil
      self.log:note(target, refusal, passage.api)
      passage.fiber:cancel()
    end
  end
  for _, loopback in pairs(tables.merge(self.loopbacks)) do
    loopback:update()
  end
end

---@param entry hh.Entry
---@param allows boolean
---@param by string
---@return boolean? ok
---@return string? problem
function Egress:change(entry, allows, by)
  local ok, problem = self.list:add(entry, allows)
  if ok then
    self.room.events:emit("allowlist", { entry = entry.text, allowed = allows, by = by })
    self.room:notice(
      "info",
      ("%s %s %s."):format(
        by,
        allows and "let the sandbox reach" or "barred the sandbox from",
        Allowlist.describe(entry)
      )
    )
    self:review()
  end
  return ok, problem
end

---For a new sandbox, and again when it has been provisioned. The owner's list stays.
---@param options { mode: hh.Network, mirrors?: string[], sources?: string, provisioning?: boolean } apt's `sources` name mirrors too
function Egress:reset(options)
  self.mode, self.provisioning = options.mode, options.provisioning
  local urls = options.sources and Mirrors.parse(options.sources) or options.mirrors
  self.mirrors = Mirrors.new(urls and tables.map(urls, targets.url) or self.mirrors.urls, self.room.scope)
  self.in_mirror_tunnel = nil
  self:review()
end

---Opens the ways for programs that ignore the proxy, for as long as the sandbox's link lasts.
---@param sandbox hh.Sandbox with a loopback of its own
---@return string? nameserver
function Egress:attach(sandbox)
  local link = sandbox.link
  local scope = sandbox.scope:spawn(link.ended, link)
  local loopback = Loopback.new(self, link, scope)
  self.loopbacks[sandbox] = loopback
  sandbox:at_end(function()
    self.loopbacks[sandbox] = nil
  end)
  loopback:update()
  local nameserver, problem = Resolver.start(self, sandbox, scope)
  if not nameserver then
    local warning = "Only programs that use the proxy can reach listed names: hh cannot answer on port 53 (%s)."
    self.room:notice("warn", warning:format(problem))
  end
  return nameserver
end

---Serves one connection from the sandbox, and closes it.
---@param stream hh.Stream
---@param target? hh.Target where it leads, if it did not come to the proxy's port
function Egress:serve(stream, target)
  local _ <close> = stream
  if self.connections >= CONNECTION_LIMIT then
    local full = ("The sandbox has %d connections open already."):format(CONNECTION_LIMIT)
    if target then
      return self.log:tell(full .. " More are refused.")
    end
    return proxy.refuse(stream, 503, full)
  end
  local _ <close> = counts.hold(self, "connections")
  local connection <close> = fiber.spawn(proxy.serve, self, stream, target) -- a fiber that `review` may cancel
  connection:ended()
end

return Egress
