-- Whose input reaches the desktop, through the real door. The server is a stand-in that only reads.
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local Stream = require("hh.async.stream")
local WebDoor = require("hh.doors.web")
local bounds = require("spec.support.bounds")
local random = require("spec.support.random")
local rfb = require("spec.support.rfb")
local wait = require("spec.support.wait")

local NAMES = { "bob", "carol", "wendy" } -- wendy's link is only for watching
local INPUT = rfb.key(97, true) .. rfb.key(97, false) .. rfb.pointer(0, 1, 1)

local function open()
  local hosted = Hosted.open()
  local door = assert(WebDoor.add(hosted.house, { listen = "127.0.0.1:0" }))
  local latest
  function hosted.house.desktop.connect()
    local server = { heard = "" }
    server.stream = Stream.new({
      send = function(bytes)
        server.heard = server.heard .. bytes
      end,
      backlog = function()
        return 0
      end,
    })
    latest = server
    return setmetatable(server, {
      __close = function()
        server.closed = true
      end,
    })
  end
  local held = {}
  function hosted.enter(name)
    local token = door:link(name == "wendy" and "watch" or "guest"):match("#(.*)")
    held[#held + 1] = assert(Socket.join(door.port, { name = name, token = token, page = true }))
    return held[#held]
  end
  function hosted.view(ticket)
    local viewer, status = rfb.open(door.port, ticket)
    if viewer then
      held[#held + 1], viewer.server = viewer, latest
      viewer.put(rfb.HELLO)
    end
    return viewer, status
  end
  function hosted.close()
    for _, socket in ipairs(held) do
      socket:close()
    end
    hosted.house:close()
  end
  return hosted, setmetatable({}, { __close = hosted.close }), door
end

-- What the server gets of these bytes.
local function through(viewer, bytes)
  local server = viewer.server
  server.heard = ""
  viewer.put(bytes .. rfb.UPDATE)
  wait("the request for an update", function()
    return server.closed or server.heard:sub(-#rfb.UPDATE) == rfb.UPDATE
  end)
  return (server.heard:gsub("^" .. rfb.HELLO, ""):sub(1, -#rfb.UPDATE - 1))
end

describe("the desktop's door", function()
  it("is for members, four views each, and its clipboard is for drivers", function()
    local hosted, closer, door = open()
    local _ <close> = closer
    local bob = hosted.enter("bob")
    assert.same({ nil, 401 }, { hosted.view(("0"):rep(32)) })
    local bearer = { authorization = "Bearer " .. bob.ticket }
    assert.matches("Only drivers", Socket.request(door.port, "GET /desktop/clipboard", bearer).body)
    assert.matches("Only drivers", Socket.request(door.port, "PUT /desktop/clipboard", bearer, "text").body)
    bearer["content-length"] = (1 << 20) + 1
    assert.equal(413, Socket.request(door.port, "PUT /desktop/clipboard", bearer).status)
    for _ = 1, 4 do
      assert(hosted.view(bob.ticket))
    end
    assert.same({ nil, 429 }, { hosted.view(bob.ticket) })
    local _ <close> = bounds.lowered("hh.doors.web.desktop", "VIEWERS", 128, 4)
    assert.same({ nil, 429 }, { hosted.view(hosted.enter("carol").ticket) })
  end)

  it("lets go of a key at a revoke, and obeys the policy's terminal hook", function()
    local hosted, closer = open()
    local _ <close> = closer
    local bob = hosted.enter("bob")
    local viewer = hosted.view(bob.ticket)
    hosted:run("/grant bob")
    assert.equal(rfb.key(97, true), through(viewer, rfb.key(97, true)))
    viewer.server.heard = ""
    hosted:run("/revoke bob")
    assert.equal(rfb.key(97, false), viewer.server.heard)
    hosted:run("/grant bob")
    hosted.room.policy:use({
      terminal = function(request)
        return request.terminal.name ~= "desktop"
      end,
    })
    assert.equal("", through(viewer, INPUT))
    assert.same({ nil, 403 }, { hosted.view(bob.ticket) })
  end)

  it("ends the owner's view when the owner's link is revoked", function()
    local hosted, closer, door = open()
    local _ <close> = closer
    local alice <close> = assert(Socket.join(door.port, { token = door:link("owner"):match("#(.*)"), page = true }))
    local viewer, guest = hosted.view(alice.ticket), hosted.view(hosted.enter("bob").ticket)
    assert.equal(INPUT, through(viewer, INPUT))
    hosted:run("/invite web revoke")
    assert.equal("", through(viewer, INPUT))
    assert.is_true(viewer.server.closed)
    through(guest, "")
    assert.is_nil(guest.server.closed)
  end)

  random.it("passes input exactly when its sender drives, after any joins, leaves, grants and revokes", function()
    local hosted, closer = open()
    local _ <close> = closer
    local stays, viewers, passed = {}, {}, 0
    for step = 1, 150 do
      local name, action = random.pick(NAMES), math.random(9)
      local stay = stays[name]
      if not stay then
        stays[name] = { page = hosted.enter(name) }
        table.insert(viewers, { stay = stays[name], name = name, viewer = hosted.view(stays[name].page.ticket) })
      elseif action <= 2 then
        hosted:try("/grant " .. name)
        stay.drives = name ~= "wendy"
      elseif action == 3 then
        hosted:try("/revoke " .. name)
        stay.drives = false
      elseif action == 4 then
        hosted:run("/kick " .. name)
        hosted:run("/unkick " .. name)
        stays[name] = nil
      elseif action == 5 then
        stay.page:send({ _room = "leave" })
        stay.page:expect({ _room = "bye" })
        stays[name] = nil
      elseif action == 6 then
        hosted:try(random.pick({ "/grant %s own", "/sudo %s", "/unsudo %s", "/grant * own" }):format(name))
      else
        stay.page:say("/grant " .. random.pick(NAMES))
      end
      for _, each in ipairs(viewers) do
        local may = stays[each.name] == each.stay and each.stay.drives
        assert.equal(may and INPUT or "", through(each.viewer, INPUT), ("step %d: %s"):format(step, each.name))
        assert.equal(stays[each.name] ~= each.stay, each.viewer.server.closed == true)
        passed = passed + (may and 1 or 0)
      end
    end
    assert(passed > 0, "nobody ever drove")
  end)
end)
