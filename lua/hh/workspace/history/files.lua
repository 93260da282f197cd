-- The workspace's files, through `helper tree` (csrc/helper/tree.c). That runs as root, follows no link and
-- starts no program. Its replies are as untrusted as all else from the sandbox.
local Accounts = require("hh.sandbox.accounts")
local Sandbox = require("hh.sandbox")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local text = require("hh.util.text")
local turns = require("hh.async.turns")
local uv = require("luv")

local REQUEST, REPLY = "<I4I4I4I4I4I4I4I4i8", "<I4I4"
local REPLY_BYTES, BATCH_BYTES = 64 * 1024 * 1024, 32 * 1024
local END_OF_BATCH = REQUEST:pack(0, 0, 0, 0, 0, 0, 0, 0, 0)
local ESTALE = 116

---@class hh.FileRequest
---@field verb "L"|"G"|"P"|"D" list a folder, get, put or delete
---@field path string
---@field mode? integer
---@field uid? integer
---@field gid? integer
---@field public private? boolean
---@field stamp? integer of what is there; a put or a delete fails if that has changed
---@field limit? integer of a get, which stops a little after so many bytes
---@field data? string

---@class hh.Files
---@field began integer the sandbox's clock, in nanoseconds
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
    return nil, problem or text.brief(self.helper.stderr:all(4096) or "", 200):match(".+") or "the helper ended"
  end
  return bytes
end

---@param sandbox hh.Sandbox
---@return hh.Files?
---@return string? problem
function Files.open(sandbox)
  local argv = { sandbox.helper, "tree", sandbox.workspace, tostring(Accounts.GID) }
  local helper, problem = sandbox:spawn(argv, Sandbox.AS_ADMIN)
  return helper and setmetatable({ helper = helper }, Files), problem
end

function Files:close()
  self.helper:close()
end
Files.__close = Files.close

---@param request hh.FileRequest
---@return string
local function pack(request)
  local path, data = request.path, request.data or ""
  local verb, flags = request.verb:byte(), request.private and entry.PRIVATE or 0
  local mode, uid, gid = request.mode or 0, request.uid or 0, request.gid or 0
  return REQUEST:pack(verb, mode, uid, gid, flags, #path, #data, request.limit or 0, request.stamp or 0) .. path .. data
end

---@private
---@generic T
---@param items T[]
---@param ask fun(item: T): hh.FileRequest
function Files:send(items, ask)
  local batch, size = {}, 0
  for _, item in ipairs(items) do
    local request = pack(ask(item))
    batch[#batch + 1], size = request, size + #request
    if size > BATCH_BYTES then
      self.helper.stdin:write(table.concat(batch))
      batch, size = {}, 0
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
  local _ <close> = fiber.spawn(self.send, self, items, ask)
  if not self.began then
    local greeting, problem = self:take(8)
    if not greeting then
      return problem
    end
    self.began = string.unpack("<i8", greeting)
  end
  local in_turn = turns()
  for _, item in ipairs(items) do
    local bytes, problem, code = self:reply()
    problem = problem or in_turn(hear, item, bytes, code)
    if problem then
      return problem
    end
  end
end

return Files
