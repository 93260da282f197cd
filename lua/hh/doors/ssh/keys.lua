-- The host key, and public keys in the forms that OpenSSH writes and shows.
local core = require("hh.core.ssh")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local sys = require("hh.core.sys")
local text = require("hh.util.text")
local uv = require("luv")

local keys = {}

---What precedes the 32 bytes of an Ed25519 public key on the wire.
keys.ED25519 = (">s4I4"):pack("ssh-ed25519", 32)

---@class hh.HostKey
---@field private_key string in OpenSSH's format
---@field public_key string base64

---The user's host key, made on first use. All their rooms share it, so a guest trusts it once.
---@return hh.HostKey?
---@return string? problem
function keys.host()
  local path = paths.state("ssh_host_ed25519_key")
  if not fs.exists(path) then
    -- A link never replaces a file: of two rooms that open at once, both get the first one's key.
    local draft = path .. "." .. text.token(6)
    local written, problem = fs.write(draft, core.generate())
    if not written then
      return nil, "cannot save the host key: " .. problem
    end
    uv.fs_link(draft, path)
    uv.fs_unlink(draft)
  end
  local private, problem = fs.read_text(path)
  if not private then
    return nil, "cannot read the host key: " .. problem
  end
  local public = core.public(private)
  if not public or assert(sys.unbase64(public)):sub(1, #keys.ED25519) ~= keys.ED25519 then
    return nil, path .. " is not an Ed25519 key without a passphrase. Remove it, and hh makes a new one."
  end
  return { private_key = private, public_key = public }
end

---@param key string base64
---@return string fingerprint as ssh shows it
function keys.fingerprint(key)
  return "SHA256:" .. sys.base64(sys.sha256(assert(sys.unbase64(key)))):gsub("=", "")
end

return keys
