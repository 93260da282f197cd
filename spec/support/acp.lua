-- Keeps each ACP message that hh sends, and checks them against the protocol's published schema.
local Rpc = require("hh.agent.acp.rpc")
local frame = require("hh.core.frame")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local text = require("hh.util.text")

local SDK = { "@agentclientprotocol/sdk@2.14.0", "df1a6ee9a57da2f95e9f8887cfbab0a7df6a864b1f4f4a25cd980991b0e68292" }

-- The schema's own unions let any params pass as an extension's, so each is checked against its method's type too.
local CHECK = [[
import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
types = {
    "initialize": "InitializeRequest",
    "session/new": "NewSessionRequest",
    "session/load": "LoadSessionRequest",
    "session/resume": "ResumeSessionRequest",
    "session/set_mode": "SetSessionModeRequest",
    "session/set_title": "SetSessionTitleRequest",
    "session/prompt": "PromptRequest",
    "session/close": "CloseSessionRequest",
    "session/cancel": "CancelNotification",
    "result": "RequestPermissionResponse",
    "error": "Error",
}
seen = set()
for line in sys.stdin:
    message = json.loads(line)
    kind = message.get("method") or ("result" if "result" in message else "error")
    jsonschema.Draft202012Validator(schema).validate(message)
    if not kind.startswith("_"):
        part = {"$defs": schema["$defs"], "$ref": "#/$defs/" + types[kind]}
        jsonschema.Draft202012Validator(part).validate(message.get(kind) or message["params"])
    seen.add(kind)
print(*sorted(seen))]]

local acp = {}

-- Its `context` is the size that an agent last reported.
function acp.record()
  local write, receive, lines = Rpc.write, Rpc.receive, {}
  function Rpc.receive(self, line)
    lines.context = line:find('"usage_update"', 1, true) and tonumber(line:match('"size":(%d+)')) or lines.context
    return receive(self, line)
  end
  function Rpc.write(self, message)
    write(self, message)
    table.insert(lines, frame.encode(message))
  end
  return setmetatable(lines, {
    __close = function()
      Rpc.write, Rpc.receive = write, receive
    end,
  })
end

-- Gives the kinds of message among the lines, or nil and what is wrong with one.
function acp.validate(lines)
  local folder = text.trim(assert(process.output({ paths.shipped("tools/fetch-npm.sh"), SDK[1], SDK[2] })))
  local argv = { "/usr/bin/python3", "-c", CHECK, folder .. "/schema/v1/schema.json" }
  return process.output(argv, { stdin = table.concat(lines, "\n") })
end

return acp
