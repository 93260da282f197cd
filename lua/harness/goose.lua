-- Goose, as one process that keeps its conversation from task to task, and asks before each tool call:
--
--   podman exec -i hh-ROOM … goose acp
--
-- hh.acp speaks the protocol. This file has only what is Goose's own, and goose/launch.lua its config.
local acp = require("hh.acp")
local launch = require("harness.goose.launch")
local own_words = require("harness.goose.words")
local tables = require("hh.util.tables")

local at = tables.typed

-- Goose calls every tool's kind "other".
local KINDS = {
  shell = "execute",
  write = "edit",
  edit = "edit",
  tree = "read",
  read_image = "read",
  hh__fetch = "fetch",
  hh__search = "fetch",
}

return acp.harness({
  title = "Goose",
  needs = launch.NEEDS,
  has_tools = true,
  slow_at_first = true,
  settings = launch.template,
  remark = launch.remark,
  own_words = own_words,
  cwd = launch.folder,

  start = function(place)
    return launch.command(place, { "acp" }), launch.variables(place, "approve")
  end,

  describe = function(call, fields)
    local name, arguments = at(fields, "string", "_meta", "goose", "toolCall", "toolName"), call.arguments
    if name then
      call.tool, call.kind = name:gsub("^%w+__", ""), KINDS[name] or "other"
    end
    call.command = call.kind == "execute" and at(arguments, "string", "command") or nil
    if call.kind == "edit" or call.kind == "read" then
      call.paths = { at(arguments, "string", "path") or at(arguments, "string", "source") }
    end
    if call.kind == "edit" then
      call.before = call.tool == "edit" and (at(arguments, "string", "before") or "") or nil
      call.after = at(arguments, "string", call.tool == "edit" and "after" or "content")
    end
  end,

  live = function(update)
    local chunks = at(update, "table", "_meta", "toolNotification", "params", "chunks") or {}
    return table.concat(tables.map(chunks, function(chunk)
      return at(chunk, "string", "output")
    end))
  end,

  outcome = function(update)
    local shell = at(update, "table", "rawOutput") or {}
    local code = math.tointeger(shell.exit_code)
    local streams = tables.map({ "stdout", "stderr" }, function(name)
      return (at(shell, "string", name) or ""):match("^.*[^\n]")
    end)
    return { code = code, output = code and table.concat(streams, "\n"), label = shell.timed_out and "timed out" or nil }
  end,

  steer = function(client, prompt)
    local run = at(client.info, "string", "goose", "activeRunId")
    local params = { sessionId = client.session, expectedRunId = run, prompt = prompt }
    return run and client.rpc:send("_goose/unstable/session/steer", params)
  end,
})
