-- IP addresses: one spelling for each, and which of them are on the public internet.
local sys = require("hh.core.sys")
local uv = require("luv")

local address = {}

local MAPPED = ("\0"):rep(10) .. "\255\255"

---@param written string
---@return string? bytes 4 or 16; an IPv4-mapped IPv6 address gives 4
function address.bytes(written)
  local bytes = sys.parse_ip(written)
  return bytes and bytes:sub(1, 12) == MAPPED and bytes:sub(13) or bytes
end

---The usual spelling (RFC 5952), or nil if this is not an address.
---@param written string without brackets
---@return string?
function address.canonical(written)
  local bytes = address.bytes(written)
  return bytes and sys.format_ip(bytes)
end

-- From IANA's registries of special-purpose addresses. The first range that fits counts. A number
-- says at which byte the range carries an IPv4 address, whose class it then has.
local RANGES = {
  { "127.0.0.0", 8, "loopback" },
  { "10.0.0.0", 8, "private" },
  { "100.64.0.0", 10, "private" },
  { "172.16.0.0", 12, "private" },
  { "192.168.0.0", 16, "private" },
  { "169.254.0.0", 16, "link-local" },
  { "0.0.0.0", 8, "reserved" },
  { "192.0.0.0", 24, "reserved" },
  { "192.0.2.0", 24, "reserved" },
  { "192.88.99.0", 24, "reserved" },
  { "198.18.0.0", 15, "reserved" },
  { "198.51.100.0", 24, "reserved" },
  { "203.0.113.0", 24, "reserved" },
  { "224.0.0.0", 3, "reserved" },
  { "0.0.0.0", 0, "public" },
  { "::1", 128, "loopback" },
  { "fc00::", 7, "private" },
  { "fec0::", 10, "private" },
  { "fe80::", 10, "link-local" },
  { "64:ff9b::", 96, 13 },
  { "2002::", 16, 3 },
  { "2001::", 23, "reserved" },
  { "2001:db8::", 32, "reserved" },
  { "3fff::", 20, "reserved" },
  { "2000::", 3, "public" },
}
for _, range in ipairs(RANGES) do
  range.start = address.bytes(range[1] --[[@as string]])
end

---@alias hh.AddressClass "public"|"loopback"|"private"|"link-local"|"reserved"|"local"

---@param bytes string
---@return hh.AddressClass
local function classify(bytes)
  for _, range in ipairs(RANGES) do
    local start, whole, spare, class = range.start, range[2] // 8, 8 - range[2] % 8, range[3]
    if
      #start == #bytes
      and start:sub(1, whole) == bytes:sub(1, whole)
      and (spare == 8 or start:byte(whole + 1) >> spare == bytes:byte(whole + 1) >> spare)
    then
      return type(class) == "number" and classify(bytes:sub(class, class + 3)) or class --[[@as any]]
    end
  end
  return "reserved"
end

---A public address of this very machine is "local": it leads behind the host's firewall.
---@param written string
---@return hh.AddressClass class "reserved" for what is no address
function address.class(written)
  local bytes = address.bytes(written)
  local class = bytes and classify(bytes) or "reserved"
  if class ~= "public" then
    return class
  end
  for _, interface in pairs(uv.interface_addresses() or {}) do
    for _, own in ipairs(interface) do
      if address.bytes(own.ip) == bytes then
        return "local"
      end
    end
  end
  return "public"
end

return address
