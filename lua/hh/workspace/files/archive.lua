-- Unpacks a hostile tar stream into an empty folder. No link exists there until all else is
-- written, and nothing is written twice, so no entry can reach outside.
local Incoming = require("hh.async.incoming")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local BLOCK = 512
local MOST_ENTRIES = 1000000
local EXTENSION_BYTES = 64 * 1024 -- a long name, or a pax header
local LINK_BYTES = 32 * 1024 * 1024 -- the names and targets of all symbolic links
local SKIPS_NAMED = 5
local ALLOWED_MODE = tonumber("755", 8)
local CUT_SHORT, DAMAGED = "the archive was cut short", "the archive is damaged"

local archive = { CUT_SHORT = CUT_SHORT }

---@class hh.Unpacked
---@field files integer
---@field bytes integer
---@field skipped integer devices, pipes, and links that lead outside
---@field skipped_names string[] the first few

---@class hh.TarEntry
---@field name string
---@field target string of a link
---@field kind string tar's type flag
---@field size integer
---@field mode integer
---@field mtime? integer

---@param field string in octal, or in GNU's base 256
---@return integer?
local function number(field)
  local digits = field:match("^ *([0-7]+)[ \0]*$")
  local value = field:sub(1, 4) == "\x80\0\0\0" and #field == 12 and (">i8"):unpack(field, 5)
    or digits and tonumber(digits, 8)
  return value and value >= 0 and value or nil
end

---@param block string
---@return hh.TarEntry?
local function parse(block)
  local function field(offset, length)
    return block:sub(offset + 1, offset + length)
  end
  local function word(offset, length)
    return field(offset, length):match("^[^\0]*")
  end
  local prefix = field(257, 6) == "ustar\0" and word(345, 155) or ""
  local size, mode = number(field(124, 12)), number(field(100, 8))
  if size and mode and field(257, 5) == "ustar" then
    local name = (prefix ~= "" and prefix .. "/" or "") .. word(0, 100)
    local mtime = number(field(136, 12))
    return {
      name = name,
      target = word(157, 100),
      kind = field(156, 1),
      size = size,
      mode = mode,
      mtime = mtime,
    }
  end
end

---@param records string a pax header
---@param changes table gets what it says of the next entry
local function read_pax(records, changes)
  local at = 1
  while true do
    local length, key, start = records:match("^([1-9]%d?%d?%d?%d?) ([^=]*)=()", at)
    if not length then
      return
    end
    at = at + tonumber(length)
    local value = records:sub(start, at - 2)
    if key == "size" then
      changes.size = value:find("^%d+$") and math.tointeger(tonumber(value)) or nil
    elseif key == "path" or key == "linkpath" then
      changes[key == "path" and "name" or "target"] = value
    end
  end
end

---The next entry, with the headers that extend it applied.
---@param stream hh.Stream
---@return hh.TarEntry? entry nil at the end
---@return string? problem
local function next_entry(stream)
  local changes = {}
  for _ = 1, 8 do
    local block = stream:exactly(BLOCK)
    if not block or not block:find("[^\0]") then
      return nil, not block and CUT_SHORT or nil
    end
    local entry = parse(block)
    if entry and not entry.kind:find("[LKxg]") then
      return tables.merge(entry, changes)
    elseif not entry or entry.size > EXTENSION_BYTES then
      break
    end
    local body = stream:exactly(entry.size + -entry.size % BLOCK) or ""
    if entry.kind == "x" then
      read_pax(body, changes)
    elseif entry.kind ~= "g" then
      changes[entry.kind == "L" and "name" or "target"] = body:match("^[^\0]*")
    end
  end
  return nil, DAMAGED
end

---A name's parts, if it stays below the folder.
---@param name string
---@return string[]?
local function parts_of(name)
  local parts = tables.without(text.matches(name, "[^/]+"), ".")
  if parts[1] and not tables.find(parts, "..") and name:find("^[^/\0][^\0]*$") then
    return parts
  end
end

---Whether a link `depth` folders below the top stays inside. `..` may only lead its target, since
---after a name, which may be a link itself, it could go anywhere.
---@param target string
---@param depth integer
---@return boolean
local function stays_inside(target, depth)
  local named = false
  for part in target:gmatch("[^/]+") do
    if part == ".." then
      depth = named and -1 or depth - 1
    elseif part ~= "." then
      named = true
    end
  end
  return depth >= 0 and target:find("^[^/\0][^\0]*$") ~= nil
end

---@param stream hh.Stream
---@param entry hh.TarEntry
---@param path string
---@param count fun(bytes: integer)
---@return boolean? ok
---@return string? problem
local function save(stream, entry, path, count)
  local file <close>, problem = Incoming.create(path, entry.mode & ALLOWED_MODE | fs.PRIVATE_FILE)
  problem = problem or file and file:take(stream, entry.size, count, CUT_SHORT)
  if problem or not file then
    return nil, problem
  elseif entry.mtime then
    uv.fs_futime(file.fd, entry.mtime, entry.mtime)
  end
  return stream:exactly(-entry.size % BLOCK) ~= nil or nil, CUT_SHORT
end

---Links may lead anywhere within the top entry that holds them, and are left out otherwise.
---@param stream hh.Stream
---@param folder string empty, and nobody else's to write
---@param limit integer bytes in all files
---@param progress? fun(bytes: integer)
---@return hh.Unpacked?
---@return string? problem
function archive.unpack(stream, folder, limit, progress)
  local result, links, link_bytes = { files = 0, bytes = 0, skipped = 0, skipped_names = {} }, {}, 0
  local function count(bytes)
    result.bytes = result.bytes + bytes
    return progress and progress(result.bytes)
  end

  ---@param entry hh.TarEntry
  ---@return any ok
  ---@return string? problem
  local function place(entry)
    local parts, kind = parts_of(entry.name), entry.kind
    local path = parts and folder .. "/" .. table.concat(parts, "/")
    if not (parts and path) or kind == "1" and not parts_of(entry.target) then
      return nil, ("the archive's entry %q leads outside"):format(text.brief(entry.name, 100))
    elseif (uv.fs_lstat(paths.parent(path)) or {}).type ~= "directory" then
      return nil, ("the archive's entry %q is in no folder of its own"):format(text.brief(entry.name, 100))
    elseif kind == "5" then
      return uv.fs_mkdir(path, entry.mode & ALLOWED_MODE | fs.PRIVATE_FOLDER)
    elseif kind == "0" or kind == "\0" then
      if entry.size > limit - result.bytes then
        return nil, ("it holds more than %s"):format(text.size(limit))
      end
      result.files = result.files + 1
      return save(stream, entry, path, count)
    elseif kind == "1" then
      result.files = result.files + 1
      return uv.fs_link(folder .. "/" .. entry.target, path)
    elseif kind == "2" and stays_inside(entry.target, #parts - 2) then
      links[path], link_bytes = entry.target, link_bytes + #path + #entry.target
      return link_bytes <= LINK_BYTES, "it holds too many links"
    end
    result.skipped = result.skipped + 1
    result.skipped_names[result.skipped] = result.skipped <= SKIPS_NAMED and table.concat(parts, "/") or nil
    return entry.size == 0, DAMAGED
  end

  for _ = 0, MOST_ENTRIES do
    local entry, problem = next_entry(stream)
    if problem then
      return nil, problem
    elseif not entry then
      for path, target in pairs(links) do
        local made, cause = uv.fs_symlink(target, path)
        if not made then
          return nil, cause
        end
      end
      return result
    end
    local ok, cause = place(entry)
    if not ok then
      return nil, cause
    end
  end
  return nil, ("it holds more than %d files"):format(MOST_ENTRIES)
end

return archive
