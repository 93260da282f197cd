-- Git LFS keeps a large file's content in a store beside git's, and commits a pointer to it. hh moves that content
-- itself, so git-lfs never runs on the host, where it would read the project's config.
local Git = require("hh.workspace.git.git")
local Incoming = require("hh.async.incoming")
local drafts = require("hh.util.drafts")
local fs = require("hh.util.fs")
local inside = require("hh.workspace.git.inside")
local pack = require("hh.workspace.git.pack")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local POINTER_BYTES, FETCH_BYTES = 1024, 16 << 30
local POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
local FILES_AT_ONCE = 200
local FILE_MODE = tonumber("666", 8) -- less the umask

-- stdin has places in the store, and these print those that are empty, or the size and content of each.
local LACKING = 'enter "$1" && while read -r name; do [ -f "$common/lfs/objects/$name" ] || say "$name"; done'
local SEND = [[
enter "$1"
for name in $(cat); do
  file=$common/lfs/objects/$name
  if [ -r "$file" ]; then wc -c <"$file" && cat "$file"; else say none; fi
done]]
local RECEIVE = 'enter "$1" && mkdir -p "$common/lfs/objects" && tar -xmof - -C "$common/lfs/objects" && cat >/dev/null'

local lfs = {}

---@class hh.LargeFile
---@field oid string the SHA-256 of its content
---@field size integer
---@field path? string a file on the host that has the content, if the store does not

---@param bytes string
---@return hh.LargeFile?
local function parse(bytes)
  local oid, size = bytes:match("^version https://git%-lfs[^\n]*\n.-oid sha256:([0-9a-f]+)\nsize (%d+)\n")
  size = math.tointeger(tonumber(size))
  return oid and #oid == 64 and size and { oid = oid, size = size } or nil
end

---@param oid string
---@return string its path in a store
local function place_of(oid)
  return ("%s/%s/%s"):format(oid:sub(1, 2), oid:sub(3, 4), oid)
end

---@param git hh.Git
---@return string folder
local function store_of(git)
  return paths.resolve(git.config["lfs.storage"] or "lfs", git.common) .. "/objects"
end

---@param path string
---@param size integer
---@return boolean
local function is_file_of(path, size)
  local stat = uv.fs_lstat(path)
  return stat ~= nil and stat.type == "file" and stat.size == size
end

---@param files string[]
---@return string[]? oids
---@return string? problem
local function hash(files)
  local oids = {}
  for first = 1, #files, FILES_AT_ONCE do
    local some = table.move(files, first, math.min(first + FILES_AT_ONCE - 1, #files), 1, {})
    local said, problem = process.output(tables.join({ "sha256sum", "-z", "--" }, some))
    if not said then
      return nil, problem
    end
    oids = tables.join(oids, text.matches(said, "(%x+) [^\0]+"))
  end
  return oids
end

---Does what LFS's filter does when a file is added, but for storing it.
---@param files string[] absolute paths
---@return (hh.LargeFile|{ pointer: string })[]? one for each
---@return string? problem
function lfs.clean(files)
  local oids, problem = hash(files)
  local cleaned = {}
  for index, oid in ipairs(oids or {}) do
    local size = (uv.fs_stat(files[index]) or { size = 0 }).size
    local small = size < POINTER_BYTES and fs.read(files[index])
    local is_stored = small and (size == 0 or parse(small))
    cleaned[index] = { oid = oid, size = size, path = not is_stored and files[index] or nil }
    cleaned[index].pointer = is_stored and small or POINTER:format(oid, size)
  end
  return oids and cleaned, problem
end

---@param git hh.Git
---@param ids string[] of any objects
---@return table<string, hh.LargeFile>? by id, for those that are pointers
---@return string? problem
function lfs.pointers(git, ids)
  if not ids[1] then
    return {}
  end
  local sizes, problem = git:run({ "cat-file", "--buffer", "--batch-check" }, Git.lines(ids))
  local small, pointers = {}, {}
  for id, size in (sizes or ""):gmatch("(%x+) blob (%d+)") do
    small[#small + 1] = tonumber(size) > 120 and tonumber(size) < POINTER_BYTES and id or nil
  end
  if not sizes then
    return nil, problem
  end
  local said, cause = git:run({ "cat-file", "--buffer", "--batch" }, Git.lines(small))
  local at = 1
  while said and at < #said do
    local id, size, start = said:match("^(%x+) blob (%d+)\n()", at)
    at = start + tonumber(size) + 1
    pointers[id] = parse(said:sub(start, at - 2))
  end
  return said and pointers, cause
end

---Gives a clone the content that the host has for some objects, and that the clone lacks.
---@param pair hh.Pair
---@param git hh.Git one that has the objects
---@param wanted string[] ids; one after a ^ is left out, with all that it leads to
---@param edited hh.LargeFile[] uncommitted ones
---@return boolean? any whether the project has any such content
---@return string? problem
function lfs.send(pair, git, wanted, edited)
  local store, files = store_of(git), {}
  if fs.list(store)[1] then
    local args = { "rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin" }
    local objects, problem = git:run(args, Git.lines(wanted))
    local pointers
    if objects then
      pointers, problem = lfs.pointers(git, Git.split(objects, "\n"))
    end
    if not pointers then
      return nil, problem
    end
    for _, file in pairs(pointers) do
      local name = place_of(file.oid)
      files[name] = is_file_of(store .. "/" .. name, file.size) and store .. "/" .. name or nil
    end
  end
  for _, file in ipairs(edited) do
    files[place_of(file.oid)] = files[place_of(file.oid)] or file.path
  end
  if not next(files) then
    return false
  end
  local lacking, problem = inside.run(pair.sandbox, LACKING, { pair.place }, { stdin = Git.lines(tables.keys(files)) })
  local names = tables.filter(Git.split(lacking, "\n"), function(name)
    return files[name]
  end)
  if not names[1] then
    return lacking and true, problem
  end
  local links <close> = fs.scratch()
  for _, name in ipairs(names) do
    fs.mkdir(paths.parent(links.path .. "/" .. name))
    uv.fs_symlink(files[name], links.path .. "/" .. name)
  end
  local options = { cwd = links.path, env = { TAR_OPTIONS = false } }
  local sender <close>, cause = process.spawn({ "tar", "-ch", "--mode=664", "-f-", "-T-" }, options)
  if not sender then
    return nil, cause
  end
  problem = pack.deliver(pair, sender, names, inside.command(RECEIVE, { pair.place }), function(total)
    pair.progress("Large files: " .. text.size(total))
  end)
  return not problem or nil, problem
end

---@param pair hh.Pair
---@param files hh.LargeFile[]
---@param folder string gets each one that the sandbox has, under its oid
---@param alive fun()
---@return string[]? paths
---@return string? problem
local function download(pair, files, folder, alive)
  local running <close>, problem = pair.sandbox:spawn(inside.command(SEND, { pair.place }), { plain = true, cwd = "/" })
  if not running then
    return nil, problem
  end
  running.stdin:send(Git.lines(tables.map(files, function(file)
    return place_of(file.oid)
  end)))
  running.stdin:shutdown()
  local saved, total = {}, 0
  for _, file in ipairs(files) do
    local size = math.tointeger(tonumber(running.stdout:line(100) or ""))
    if size then
      total = total + math.min(math.abs(size), FETCH_BYTES + 1)
      if total > FETCH_BYTES then
        return nil, "they are larger than " .. text.size(FETCH_BYTES)
      end
      table.insert(saved, folder .. "/" .. file.oid)
      pair.progress("Large files: " .. text.size(total))
      local copy <close>, cause = Incoming.create(saved[#saved], FILE_MODE)
      problem = cause or copy and copy:take(running.stdout, size, alive, "the sandbox stopped sending")
      if problem then
        return nil, problem
      end
    end
  end
  return saved
end

---@param git hh.Git
---@param file hh.LargeFile
---@return boolean whether the host's store has it
function lfs.has(git, file)
  return is_file_of(store_of(git) .. "/" .. place_of(file.oid), file.size)
end

---Brings content to the host's store, where only what matches its name is kept. `lfs.has` tells what came.
---@param pair hh.Pair
---@param files hh.LargeFile[]
---@return string? problem
function lfs.fetch(pair, files)
  local git, lacking = pair.checkout.git, {}
  for _, file in ipairs(files) do
    lacking[file.oid] = not lfs.has(git, file) and file or nil
  end
  files = tables.values(lacking)
  if not files[1] then
    return nil
  end
  local store = store_of(git)
  local draft <close> = drafts.claim(store .. "-hh-")
  fs.mkdir(draft.path)
  local saved, problem = pack.while_alive(function(alive)
    return download(pair, files, draft.path, alive)
  end)
  local oids, cause = hash(saved or {})
  for index, oid in ipairs(oids or {}) do
    if saved and saved[index] == draft.path .. "/" .. oid then
      fs.mkdir(paths.parent(store .. "/" .. place_of(oid)))
      cause = cause or select(2, uv.fs_rename(saved[index], store .. "/" .. place_of(oid)))
    end
  end
  return problem or cause
end

return lfs
