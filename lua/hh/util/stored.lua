-- hh's own JSON files, of the form {"version": N, KEY: …}. A user may have edited one.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")

local stored = {}

---@param path string
---@param version integer the only one that is understood
---@param key string
---@return table? what is under that key; an empty table if there is no file
---@return string? problem
function stored.read(path, version, key)
  if not fs.exists(path) then
    return frame.object()
  end
  local bytes, unread = fs.read_text(path)
  if not bytes then
    return nil, unread
  end
  local kept, problem = frame.decode(bytes)
  if type(kept) ~= "table" or kept.version ~= version or type(kept[key]) ~= "table" then
    return nil, problem or ("it is not of version %d"):format(version)
  end
  return kept[key]
end

---@param path string
---@param version integer
---@param key string
---@param value table
---@return boolean? ok
---@return string? problem
function stored.write(path, version, key, value)
  return fs.write(path, frame.encode({ version = version, [key] = value }) .. "\n")
end

return stored
