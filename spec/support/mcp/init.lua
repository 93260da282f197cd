-- MCP's reference servers, and programs made of its SDK.
local fiber = require("hh.async.fiber")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local mcp = {}

local folder, node

local function fetch()
  folder = folder or text.trim(assert(process.output({ paths.shipped("spec/support/mcp/fetch.sh") })))
  node = node or text.trim(assert(process.output({ "node", "--print", "process.execPath" })))
end

mcp.PNG =
  sys.unbase64("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==")

-- The command of a reference server, on stdio.
function mcp.reference(name, ...)
  fetch()
  return { node, ("%s/node_modules/@modelcontextprotocol/server-%s/dist/index.js"):format(folder, name), ... }
end

-- The command of one of the roles in programs.mjs.
function mcp.program(...)
  fetch()
  return { node, paths.shipped("spec/support/mcp/programs.mjs"), folder, ... }
end

-- Starts one that serves HTTP, until the result is closed.
function mcp.serve(role)
  local running = assert(process.spawn(tables.join({ "env", "-i" }, mcp.program(role, "0"))))
  local port
  repeat
    port = assert(running.stdout:line(4096), "the server ended"):match("^port (%d+)$")
  until port
  local draining = fiber.root():spawn(running.stdout.all, running.stdout, 1 << 24)
  local function close()
    running:close()
    draining:close()
  end
  return setmetatable(
    { port = port, url = ("http://127.0.0.1:%s/mcp"):format(port), close = close },
    { __close = close }
  )
end

return mcp
