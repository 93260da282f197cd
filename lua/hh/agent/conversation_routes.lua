-- The `_lease` frames with which a bridge keeps a conversation, and learns how to start a process in it.
local Conversations = require("hh.agent.conversations")
local fiber = require("hh.async.fiber")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")

local WORDS = schema.list(schema.string)

---@param room hh.Room
---@param conversations hh.Conversations
return function(room, conversations)
  local routes, latest = room.routes._lease, setmetatable({}, { __mode = "k" })

  ---@param client hh.Client
  ---@param frame table
  local function open(client, frame)
    local conversation, reason = conversations:open(client, frame.profile)
    if not conversation then
      return client:deliver({ _lease = "refused", id = frame.id, text = reason })
    end
    conversations:await_ready(conversation)
    client:deliver(tables.merge(Conversations.describe(conversation), { _lease = "opened", id = frame.id }))
  end

  -- One opens at a time. A bridge that asks again meanwhile, as after /ai reset, has given up on its earlier requests.
  function routes.open(client, frame)
    if client.member.kind ~= "agent" then
      return "Only an agent opens a conversation."
    end
    local is_busy = latest[client] ~= nil
    latest[client] = frame
    if not is_busy then
      room.scope:start(function()
        local _ <close> = fiber.defer(function()
          latest[client] = nil
        end)
        repeat
          frame = latest[client]
          open(client, frame)
        until latest[client] == frame
      end)
    end
  end

  ---A frame about a conversation that has just ended is passed over, since its bridge is told of the end.
  ---@param kind string
  ---@param handler fun(conversation: hh.Conversation, frame: table): string?
  local function about_own(kind, handler)
    routes[kind] = function(client, frame)
      if client.member.kind ~= "agent" then
        return "Only an agent has a conversation."
      end
      local conversation = conversations:of(client, frame.tag or "")
      return conversation and handler(conversation, frame)
    end
  end

  about_own("ready", function(conversation, frame)
    conversation.scope:start(function()
      conversations:ready(conversation)
      conversation.client:deliver({ _lease = "kept", id = frame.id })
    end)
  end)

  about_own("close", function(conversation)
    conversations:close(conversation, "the agent's program ended", true)
  end)

  -- The room builds the engine's command, since only it has the backend as it was at the launch.
  about_own("command", function(conversation, frame)
    if schema.check(WORDS, frame.argv, tostring) or not frame.argv[1] then
      return 'A "command" frame needs a list of words in "argv".'
    end
    local sandbox = conversation.sandbox
    local inside = tables.join({ sandbox.helper, "run", conversation.tag }, frame.argv)
    local argv = sandbox.backend.exec(sandbox.instance.name, inside)
    local relay = sandbox.backend.heartbeat
      and { link = sandbox:link_command(), inside = inside, heartbeat = sandbox.backend.heartbeat }
    conversation.client:deliver({ _lease = "command", id = frame.id, argv = argv, relay = relay })
  end)
end
