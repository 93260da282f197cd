-- Small files and folders on the host. These calls block, so bulk data goes through streams.
local paths = require("hh.util.paths")
local text = require("hh.util.text")
local uv = require("luv")

local fs = {}

fs.PRIVATE_FILE = tonumber("600", 8)
fs.PRIVATE_FOLDER = tonumber("700", 8)

---@param path string
---@return boolean
function fs.exists(path)
  return uv.fs_stat(path) ~= nil
end

---@param path string
---@return string? bytes
---@return string? problem
function fs.read(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then
    return nil, problem
  end
  local bytes, cause = file:read("a")
  if not bytes then
    return nil, ("%s: %s"):format(path, cause)
  end
  return bytes
end

---Reads a file that a person may have edited. See `text.decode`.
---@param path string
---@return string? text
---@return string? problem
function fs.read_text(path)
  local bytes, problem = fs.read(path)
  if bytes and bytes:find("\0", 1, true) then
    return nil, path .. " is not UTF-8 text. Save it as UTF-8."
  end
  return bytes and text.decode(bytes), problem
end

---Makes a folder and its missing parents, private to the user.
---@param path string
---@return string? path
---@return string? problem
function fs.mkdir(path)
  local made, problem, code = uv.fs_mkdir(path, fs.PRIVATE_FOLDER)
  if code == "ENOENT" and paths.parent(path) ~= path and fs.mkdir(paths.parent(path)) then
    made, problem, code = uv.fs_mkdir(path, fs.PRIVATE_FOLDER)
  end
  if made or code == "EEXIST" then
    return path
  end
  return nil, problem
end

---Replaces a file in one step, so that a crash or a full disk keeps the old one.
---@param path string
---@param bytes string
---@param mode? integer private by default
---@return boolean? ok
---@return string? problem
function fs.write(path, bytes, mode)
  fs.mkdir(paths.parent(path))
  local fd, draft = uv.fs_mkstemp(path .. ".XXXXXX")
  if not fd then
    return nil, draft
  end
  local written, problem = uv.fs_write(fd, bytes)
  uv.fs_fchmod(fd, mode or fs.PRIVATE_FILE)
  uv.fs_close(fd)
  if written == #bytes then
    written, problem = uv.fs_rename(draft, path)
    if written then
      return true
    end
  end
  uv.fs_unlink(draft)
  return nil, ("%s: %s"):format(path, problem or "the disk is full")
end

---The names in a folder, sorted. A missing folder has none.
---@param folder string
---@param pattern? string keeps the names that match, as its capture
---@return string[]
function fs.list(folder, pattern)
  -- Not fs_scandir, whose request luv 1.44 never frees.
  local names, open = {}, uv.fs_opendir(folder, nil, 256)
  if open then
    local entries = uv.fs_readdir(open)
    while entries do
      for _, entry in ipairs(entries) do
        names[#names + 1] = entry.name:match(pattern or ".+")
      end
      entries = uv.fs_readdir(open)
    end
    uv.fs_closedir(open)
  end
  table.sort(names)
  return names
end

---Removes a file or a tree, never following a link.
---@param path string
function fs.remove(path)
  local stat = uv.fs_lstat(path)
  if stat and stat.type == "directory" then
    uv.fs_chmod(path, fs.PRIVATE_FOLDER)
    for _, name in ipairs(fs.list(path)) do
      fs.remove(path .. "/" .. name)
    end
    uv.fs_rmdir(path)
  else
    uv.fs_unlink(path)
  end
end

---A fresh private folder, removed when the result is closed.
---@param parent? string the usual temporary folder by default
---@return { path: string }
function fs.scratch(parent)
  local path = assert(uv.fs_mkdtemp((parent or uv.os_tmpdir()) .. "/hh-XXXXXX"))
  return setmetatable({ path = path }, {
    __close = function()
      fs.remove(path)
    end,
  })
end

---Where a program is on PATH.
---@param program string
---@return string?
function fs.which(program)
  for folder in (os.getenv("PATH") or ""):gmatch("[^:]+") do
    if uv.fs_access(folder .. "/" .. program, "X") then
      return folder .. "/" .. program
    end
  end
end

return fs
