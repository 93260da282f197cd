-- The host process that carries a link: an engine's `exec` of the helper. Its `stdin` and `stdout` lead to
-- the helper, through the engine or, where that can pass descriptors in, past it.
--
-- An engine's `exec` costs a fifth of a second, and with a terminal it holds Ctrl-P back and can start at the wrong
-- size. So the helper starts every program, over this one link.
local Stream = require("hh.async.stream")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local uv = require("luv")

local transport = {}

---@param argv string[] a command for the sandbox
---@return string[] argv that runs it with descriptor 3 as its input, and 4 as its output
function transport.on_pipes(argv)
  return tables.join({ "/bin/sh", "-c", 'exec "$@" <&3 >&4 3<&- 4>&-', "sh" }, argv)
end

---@param argv string[]
---@param piped? boolean it ends in a command from `on_pipes`
---@param scope hh.Fiber
---@return hh.Running?
---@return string? problem
function transport.spawn(argv, piped, scope)
  if not piped then
    return process.spawn(argv)
  end
  local down, up = assert(uv.pipe({}, {})), assert(uv.pipe({}, {}))
  local stdin, stdout = Stream.open(down.write, "sink"), Stream.open(up.read)
  local engine, problem = process.spawn(argv, { fds = { down.read, up.write } })
  uv.fs_close(down.read)
  uv.fs_close(up.write)
  local running = { stdin = stdin, stdout = stdout, stderr = engine and engine.stderr }
  function running.close()
    stdin:close()
    stdout:close()
    if engine then
      engine:close()
    end
  end
  if not engine then
    running.close()
    return nil, problem
  end
  function running.wait()
    return engine:wait()
  end
  scope:spawn(function()
    engine:wait()
    stdout:finish() -- the engine's monitor may hold the pipe open for minutes more
  end)
  return (setmetatable(running, { __close = running.close }))
end

return transport
