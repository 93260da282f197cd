-- /frames: the frame protocol over a WebSocket. The first message is a hello, with a link's token or a ticket.
local Page = require("hh.doors.web.page")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local frames = require("hh.doors.frames")
local websocket = require("hh.http.websocket")

local HELLO_BYTES = 4096
local NO_HELLO = 'First send {"_room":"hello","name":…,"token":…}, with the part of the link after the #.'

---@param stream hh.Stream
---@param visit hh.Visit
---@return table? hello
---@return string? refusal
local function await_hello(stream, visit)
  local _ <close> = visit.house.admission:count(visit.address)
  local hello = frame.decode(fiber.timeout(visit.door.limits.request_seconds, stream.line, stream, HELLO_BYTES) or "")
  if type(hello) ~= "table" or hello._room ~= "hello" then
    return nil, NO_HELLO
  end
  return hello
end

---@param visit hh.Visit
---@param hello table
---@param seat hh.WebSeat?
---@return hh.Who?
---@return string? refusal
local function identify(visit, hello, seat)
  if seat then
    return { name = seat.member.name, owner = seat.member.owner, returning = seat.member }
  end
  return visit.house.admission:judge_link({
    name = type(hello.name) == "string" and hello.name or "",
    token = type(hello.token) == "string" and hello.token or "",
    ticket = visit.door.seats.is_ticket(hello.ticket) and hello.ticket or nil,
    address = visit.address,
  })
end

---@type hh.WebRoute
return function(visit)
  local options = { lines = true, ping_seconds = visit.door.limits.ping_seconds }
  local stream <close> = websocket.accept(visit.socket, visit.request, options)
  if not stream then
    return
  end
  local crowded = visit.house.admission:crowded(visit.address)
  if crowded then
    return frames.refuse(stream, crowded, true)
  end
  local hello, refusal = await_hello(stream, visit)
  local seats = visit.door.seats
  -- This may wait, and the seat may end meanwhile.
  local page <close>, bye = Page.claim(visit.house.room, seats:get(hello and hello.ticket), hello or {})
  if bye then
    return frames.send(stream, bye)
  end
  local seat, who = seats:get(hello and hello.ticket), nil
  if hello then
    who, refusal = identify(visit, hello, seat)
  end
  if not (hello and who) then
    return frames.refuse(stream, refusal --[[@as string]])
  end
  visit.mark_member()
  who.browser = true
  local ticket = seat and seat.ticket or seats.issue(who, hello.ticket)
  local seated ---@type hh.Client?
  local _ <close> = fiber.defer(function()
    if seat and seated then
      seats:detach(seat, seated)
    end
  end)
  frames.serve(stream, visit.house, who, function(client)
    if client.closed then
      return -- a plugin has sent them away already
    end
    client.screen = hello.page == true or nil
    seat = seat or (client.screen or who.owner) and seats:add(client.member, ticket) or nil
    if seat then
      seated = client
      seats:attach(seat, client)
      client:deliver({ _room = "ticket", ticket = seat.ticket, watch_only = client.member.watch_only })
      if page then
        page:begin(seat, client)
      end
    end
  end, page)
end
