-- The workspace's files, through `helper tree` (csrc/helper/tree.c). That runs as root, follows no link and
-- starts no program. It stays, to watch for changes. Its replies are as untrusted as all else from the sandbox.
local Accounts = require("hh.sandbox.accounts")
local Sandbox = require("hh.sandbox")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local text = require("hh.util.text")
local uv = require("luv")

local REQUEST, REPLY = "<I4I4I4I4I4I4I4I4i8", "<I4I4"
local REPLY_BYTES, BATCH_BYTES = 64 * 1024 * 1024, 32 * 1024
local END_OF_BATCH = REQUEST:pack(0, 0, 0, 0, 0, 0, 0, 0, 0)
local ESTALE = 116

---@class hh.FileRequest
---@field verb "L"|"S"|"G"|"P"|"D"|"W" list a folder, describe a name, get, put, delete, or drain the watches
---@field path string
---@field mode? integer
---@field uid? integer
---@field gid? integer
---@field public private? boolean
---@field stamp? integer of what is there; a put or a delete fails if that has changed. A get starts at this offset
---@field limit? integer of a get, which stops a little after so many bytes. A listing with one also watches
---@field size? integer of a put's data
---@field data? fun(): string? gives that in parts

---@class hh.Files
---@field private busy? boolean
---@field package ended? boolean
---@field private listener hh.Fiber
---@field package said string
---@field private helper hh.SandboxProcess
local Files = {}
Files.__index = Files

---@private
---@param count integer
---@return string?
---@return string? problem
function Files:take(count)
  local bytes, problem = self.helper.stdout:exactly(count)
  if not bytes then
    fiber.timeout(1, self.listener.ended, self.listener)
    return nil, problem or text.brief(self.said, 200):match(".+") or "the helper ended"
  end
  return bytes
end

---@param sandbox hh.Sandbox
---@param ring fun() is called at the first change after each drain, and when the helper ends
---@return hh.Files?
---@return string? problem
function Files.open(sandbox, ring)
  local argv = { sandbox.helper, "tree", sandbox.workspace, tostring(Accounts.GID) }
  local helper, problem = sandbox:spawn(argv, Sandbox.AS_ADMIN)
  if not helper then
    return nil, problem
  end
  local self = setmetatable({ helper = helper, said = "" }, Files)
  self.listener = sandbox.scope:spawn(function()
    for chunk in helper.stderr.read, helper.stderr do
      self.said = (self.said .. chunk:gsub("%z", "")):sub(1, 4096)
      ring()
    end
    self.ended = true
    ring()
  end)
  return self
end

---@return boolean whether it still runs, with no reply outstanding
function Files:is_ready()
  return not (self.busy or self.ended)
end

function Files:close()
  self.ended = true
  self.listener:cancel()
  self.helper:close()
end
Files.__close = Files.close

---@param request hh.FileRequest
---@return string
local function pack(request)
  local path, size = request.path, request.size or 0
  local verb, flags = request.verb:byte(), request.private and entry.PRIVATE or 0
  local mode, uid, gid = request.mode or 0, request.uid or 0, request.gid or 0
  return REQUEST:pack(verb, mode, uid, gid, flags, #path, size, request.limit or 0, request.stamp or 0) .. path
end

---@private
---@generic T
---@param items T[]
---@param ask fun(item: T): hh.FileRequest
function Files:send(items, ask)
  local batch, size, share = {}, 0, fiber.sharing()
  ---@param bytes string
  local function add(bytes)
    batch[#batch + 1], size = bytes, size + #bytes
    if size > BATCH_BYTES then
      self.helper.stdin:pour(table.concat(batch))
      batch, size = {}, 0
      share()
    end
  end
  for _, item in ipairs(items) do
    local request = ask(item)
    add(pack(request))
    for part in request.data or function() end do
      add(part)
    end
  end
  self.helper.stdin:write(table.concat(batch) .. END_OF_BATCH)
end

---@private
---@return string? bytes
---@return string? problem with the helper
---@return string? code why the request failed, such as "ENOENT"
function Files:reply()
  local head, problem = self:take(REPLY:packsize())
  if not head then
    return nil, problem
  end
  local errno, size = REPLY:unpack(head)
  if size > REPLY_BYTES or errno > 4095 then
    return nil, "a folder has too many files"
  elseif errno ~= 0 then
    return nil, nil, errno == ESTALE and "ESTALE" or uv.translate_sys_error(errno):match("^[^:]*")
  end
  return self:take(size)
end

---Makes a request for each item, without waiting for the replies in between.
---@generic T
---@param items T[]
---@param ask fun(item: T): hh.FileRequest
---@param hear fun(item: T, bytes: string?, code: string?): string? a problem, which ends it
---@return string? problem
function Files:each(items, ask, hear)
  if not items[1] then
    return nil
  end
  self.busy = true
  local sending <close> = fiber.spawn(self.send, self, items, ask)
  local share = fiber.sharing()
  for _, item in ipairs(items) do
    local bytes, problem, code = self:reply()
    problem = problem or hear(item, bytes, code)
    if problem then
      return problem
    end
    share()
  end
  sending:join()
  self.busy = nil
end

return Files
