-- One sandbox's package mirrors, which it may reach without their being listed, and where they redirect to.
local http = require("hh.http")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")

local MIRROR_LIMIT, REDIRECT_LIMIT = 64, 32
local APT_SECONDS = 10

-- The default images' mirrors send apt to changing hosts, or to HTTPS where there are no certificates yet.
-- tools/sandbox-bootstrap.sh points apt at these, which serve the files themselves.
local DIRECT = { ["http.kali.org"] = "kali.download/kali/", ["deb.parrot.sh"] = "deb.parrot.sh/direct/parrot/" }

---@class hh.Mirrors
---@field urls hh.Url[]
---@field redirects hh.Url[] where those have sent apt
---@field private scope hh.Fiber
---@field private hosts_own? hh.Fiber gives the mirrors of the host's apt
local Mirrors = {}
Mirrors.__index = Mirrors

---@param urls hh.Url[]
---@param scope hh.Fiber
---@return hh.Mirrors
function Mirrors.new(urls, scope)
  return setmetatable({ urls = urls, redirects = {}, scope = scope }, Mirrors)
end

---The URIs of the deb822 stanzas that are enabled.
---@param sources string without comments
---@return string[]
local function stanza_uris(sources)
  local all, stanza, field = {}, {}, ""
  for line in (sources .. "\n\n"):gmatch("([^\n]*)\n") do
    local name, value = line:match("^([%w-]+):(.*)$")
    name = name and name:lower()
    -- Files that were joined may have no blank line between them.
    if not line:find("%S") or stanza[name] then
      local enabled = (stanza.enabled or ""):lower():match("%w+")
      if not tables.find({ "no", "false", "off", "0" }, enabled) then
        all[#all + 1] = stanza.uris
      end
      stanza = {}
    end
    if name then
      stanza[name], field = value, name
    elseif line:find("^%s") and stanza[field] then
      stanza[field] = stanza[field] .. line
    end
  end
  return all
end

---The http and https mirrors in apt's source files, one-line and deb822, without credentials,
---and the direct ones that take their place.
---@param sources string the files, joined
---@return string[] urls sorted, each ending in a slash
function Mirrors.parse(sources)
  sources = ("\n" .. text.decode(sources)):gsub("\n#[^\n]*", "")
  local uris, found = stanza_uris(sources), {}
  for line in sources:gmatch("[^\n]+") do
    local rest = line:match("^%s*deb%s+(.*)") or line:match("^%s*deb%-src%s+(.*)") or ""
    uris[#uris + 1] = rest:gsub("^%[.-%]%s*", ""):match("^%S+")
  end
  for uri in table.concat(uris, " "):gmatch("%S+") do
    local url = targets.url(uri)
    if url then
      found[("%s://%s%s"):format(url.scheme, url.authority, (url.path:gsub("/?$", "/", 1)))] = true
      if DIRECT[url.authority] then
        found[("%s://%s"):format(url.scheme, DIRECT[url.authority])] = true
      end
    end
  end
  return tables.head(tables.keys(found), MIRROR_LIMIT)
end

---The mirrors that the host's own apt uses; none on a host without apt.
---@return string[] each as "HOST:PORT"
local function of_host()
  local argv = { "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)" }
  local uris = text.matches(process.output(argv, { timeout = APT_SECONDS }), "%S+")
  return tables.pluck(tables.map(uris, targets.url), "text")
end

---Whether a redirect sends a request for a mirror's file to the same file elsewhere. The sandbox
---chooses the request, so nothing that could be an open redirect's argument is taken.
---@param mirror hh.Url
---@param from hh.Url
---@param to hh.Url
---@return boolean
local function is_same_file(mirror, from, to)
  local path = http.unescape(from.path)
  return from.text == mirror.text
    and from.path:sub(1, #mirror.path) == mirror.path
    and not (path:find("[?;\\%%]") or path:find("//", 1, true) or path:find("/..", 1, true))
    and not path:lower():find(to.host, 1, true)
    and path:reverse():match("^[^/]+") == http.unescape(to.path:match("^[^?]*")):reverse():match("^[^/]*")
end

---@return hh.Url[] the mirrors, and where they have redirected to
function Mirrors:all()
  return tables.join(self.urls, self.redirects)
end

---@param target hh.Target
---@return boolean
function Mirrors:has(target)
  return tables.lookup(self:all(), "text", target.text) ~= nil
end

---Whether it is a mirror that the host's own apt uses too. Only such a one may have a private address.
---@param target hh.Target
---@return boolean
function Mirrors:is_used_by_host(target)
  if not self:has(target) then
    return false
  end
  self.hosts_own = self.hosts_own or self.scope:spawn(of_host)
  return tables.find(self.hosts_own:join() or {}, target.text) ~= nil
end

---A GET was answered with a redirect.
---@param from hh.Url
---@param location string
function Mirrors:saw_redirect(from, location)
  local to = targets.url(location)
  if not to or self:has(to) then
    return
  end
  for _, mirror in ipairs(self:all()) do
    if is_same_file(mirror, from, to) then
      to.path = "/"
      tables.keep(self.redirects, to, REDIRECT_LIMIT)
      return
    end
  end
end

return Mirrors
