-- Keeps what a command in a sandbox prints, such as a tar, as a new file on the host.
local Incoming = require("hh.async.incoming")
local fs = require("hh.util.fs")
local text = require("hh.util.text")
local transfer = require("hh.workspace.files.transfer")
local uv = require("luv")

---It returns once the disk has all of it.
---@param sender hh.Running
---@param path string
---@param limit integer bytes
---@param mark? string what the sender prints last, if its exit code does not prove that all has come. It is left out
---@return integer? bytes
---@return string? problem
return function(sender, path, limit, mark)
  local file <close>, problem = Incoming.create(path, fs.PRIVATE_FILE)
  if not file then
    return nil, problem
  end
  local packing, bytes, tail = transfer.watch_tar(sender), 0, ""
  for chunk in sender.stdout.read, sender.stdout do
    bytes, tail = bytes + #chunk, mark and (tail .. chunk:sub(-#mark)):sub(-#mark) or ""
    problem = bytes > limit and ("the files come to more than %s"):format(text.size(limit)) or file:write(chunk)
    if problem then
      return nil, problem
    elseif tail == mark then
      break
    end
  end
  if not mark then
    problem = packing:failure()
  elseif tail ~= mark then
    problem = ("the copy was cut short (%s)"):format(packing:failure() or "no reason was given")
  else
    bytes = bytes - #mark
    problem = select(2, uv.fs_ftruncate(file.fd, bytes))
  end
  problem = problem or file:sync()
  return not problem and bytes or nil, problem
end
