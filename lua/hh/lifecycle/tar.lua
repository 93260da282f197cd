-- A workspace as a tar on the host: how a sandbox is kept on a backend that can neither stop nor save one, and what
-- hh 0.1.0 called a rescue copy. The tar comes from the sandbox, so only a sandbox ever unpacks it.
local Sandbox = require("hh.sandbox")
local download = require("hh.workspace.files.download")
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local pipeline = require("hh.async.pipeline")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local uv = require("luv")

-- Only CLEAR runs as root, so a tar can bring back nothing that the shared shell's account could not have made.
-- tar need not read the padding at the end, so cat does.
local CLEAR = { "find", ".", "-mindepth", "1", "-maxdepth", "1", "-exec", "rm", "-rf", "{}", "+" }
local UNPACK = [[
new=$(mktemp -d .hh-XXXXXX) && tar -xof - -C "$new" && cat >/dev/null && chmod -R u+rwX,g=u "$new" &&
  find "$new" -mindepth 1 -maxdepth 1 -exec sh -c 'mv -f "$@" .' sh {} + && rmdir "$new"]]

local tar = {}

tar.LIMITS = { bytes = 32 << 30, seconds = 3600 }

---@param sandbox hh.Sandbox
---@param path string replaced only once the new one is whole
---@return boolean? ok
---@return string? problem
function tar.pack(sandbox, path)
  local options = tables.merge(Sandbox.AS_ADMIN, { cwd = sandbox.workspace })
  local sender <close>, problem = sandbox:spawn({ "tar", "-cf", "-", "." }, options)
  if not sender then
    return nil, problem
  end
  local draft <close> = drafts.claim(path .. ".part-")
  local bytes, cause = fiber.timeout(tar.LIMITS.seconds, download, sender, draft.path, tar.LIMITS.bytes)
  if not bytes then
    return nil, cause
  end
  return uv.fs_rename(draft.path, path)
end

---@param sandbox hh.Sandbox
---@param path string
---@return string? problem
local function upload(sandbox, path)
  local receiver <close>, problem = sandbox:spawn({ "sh", "-c", UNPACK }, { plain = true })
  if not receiver then
    return problem
  end
  return pipeline.send_file(path, receiver)
end

---Makes the workspace of a new sandbox what the tar holds.
---@param sandbox hh.Sandbox
---@param path string
---@return string? problem
function tar.unpack(sandbox, path)
  local as_root = tables.merge(Sandbox.AS_ADMIN, { cwd = sandbox.workspace, timeout = tar.LIMITS.seconds })
  local cleared, problem = process.succeeded(sandbox:exec(CLEAR, as_root))
  if cleared then
    local cause, late = fiber.timeout(tar.LIMITS.seconds, upload, sandbox, path)
    problem = cause or late
  end
  return problem and ("%s could not be unpacked: %s"):format(path, problem)
end

return tar
