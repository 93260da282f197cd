-- The room's end of a seat's verbs: it lists them, and serves the calls that come as frames.
local Peer = require("hh.api.verbs.peer")
local Verbs = require("hh.api.verbs")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local GUEST_CALLS = 64 -- unanswered on one connection

---Keeps what a verb returned, such as a forward, until the script closes it or leaves.
---@param scope hh.Fiber
---@param held table
---@param fields string[]
---@return table what the script gets in its place
local function hold(scope, held, fields)
  local holder = scope:at_end(function()
    held:close()
  end)
  local shown = { __held = true } ---@type table<string, any>
  function shown.close()
    holder:close()
  end
  for _, name in ipairs(fields) do
    shown[name] = type(held[name]) ~= "function" and held[name]
      or function(...)
        return held[name](held, ...)
      end
  end
  return shown
end

---@param room hh.Room
---@param verbs hh.Verbs
return function(room, verbs)
  local peers = {} ---@type table<hh.Client, hh.Peer> of those who have asked for the list

  ---@param client hh.Client
  local function list(client)
    client:deliver({ _room = "verbs", list = verbs:list() })
  end

  function room.routes._room.verbs(client, frame)
    local scope = peers[client] and peers[client].scope or fiber.scope(room.scope)
    local invoke =
      verbs:caller({ client = client, by = client.member.name, folder = tables.typed(frame, "string", "folder") })
    peers[client] = peers[client]
      or Peer.new({
        scope = scope,
        guest = not Verbs.trusts(client),
        drain = client.drain,
        send = function(sent)
          client:deliver(sent)
        end,
        serve = function(name, ...)
          local fields, results = (verbs:get(name) or {}).holds, table.pack(invoke(name, ...))
          results[1] = fields and results[1] and hold(scope, results[1], fields) or results[1]
          return table.unpack(results, 1, results.n)
        end,
      })
    list(client)
  end

  for _, kind in ipairs({ "call", "return", "cancel" }) do
    room.routes._room[kind] = function(client, frame)
      local peer = peers[client]
      if not peer then
        return 'Send {"_room":"verbs"} before a call.'
      elseif kind == "call" and peer.guest and tables.size(peer.serving) >= GUEST_CALLS then
        return client:close(("You have %d calls unanswered, which is the limit."):format(GUEST_CALLS))
      end
      return peer:receive(frame)
    end
  end

  room.events:on("verb", function()
    for client in pairs(peers) do
      list(client)
    end
  end)
  room.events:on("disconnect", function(client)
    if peers[client] then
      peers[client]:close("the script has left")
      peers[client].scope:cancel()
      peers[client] = nil
    end
  end)
end
