-- Keeps a member's place while their page reloads or their connection is down. The page is given a
-- ticket, with which it comes back, and which says who it is in any other request to the door.
-- Once the place is given up, a guest's ticket still shows whose home is theirs.
local fiber = require("hh.async.fiber")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local TICKET_BYTES, HOLDER_BYTES = 16, 12
local MOST_AWAY = 16 -- seats of one member that have no connection

---@class hh.WebSeat
---@field ticket string
---@field member hh.Member
---@field pages hh.WebPage[] the one that connected last is last
---@field package clients table<hh.Client, true>
---@field sockets table<hh.Stream, true> of other requests that showed its ticket; weak
---@field package timer? hh.Fiber runs while it has none

---@class hh.WebSeats
---@field private room hh.Room
---@field private limits hh.WebLimits
---@field private seats table<string, hh.WebSeat> by the ticket's digest, so that a look-up's time tells nothing
local Seats = {}
Seats.__index = Seats

---@param room hh.Room
---@param limits hh.WebLimits
---@return hh.WebSeats
function Seats.new(room, limits)
  local self = setmetatable({ room = room, limits = limits, seats = {} }, Seats)
  room.events:on("leave", function(left)
    self:end_all(left.name, "You have left the room.")
  end)
  return self
end

---@param ticket any
---@return hh.WebSeat?
function Seats:get(ticket)
  return type(ticket) == "string" and self.seats[sys.sha256(ticket)] or nil
end

---@private
---@param member hh.Member
---@return hh.WebSeat[] one for each browser; only the owner and an invited name have several
function Seats:all_of(member)
  local found = {}
  for _, seat in pairs(self.seats) do
    found[#found + 1] = seat.member == member and seat or nil
  end
  return found
end

---@param brought any
---@return boolean
function Seats.is_ticket(brought)
  return type(brought) == "string" and #brought == 2 * TICKET_BYTES and not brought:find("%X")
end

---Gives a guest who has no seat a ticket: the one that they bring, or a new one. Who they are follows from it and
---their name, so nothing need be stored, and it holds in a later opening too. It lets nobody in.
---@param who hh.Who
---@param brought any
---@return string ticket
function Seats.issue(who, brought)
  local ticket = not who.owner and Seats.is_ticket(brought) and brought or text.token(TICKET_BYTES)
  who.holder = not who.owner and text.digest(ticket .. who.name, HOLDER_BYTES) or nil
  return ticket
end

---@param member hh.Member
---@param ticket string from `issue`
---@return hh.WebSeat
function Seats:add(member, ticket)
  ticket = self:get(ticket) and text.token(TICKET_BYTES) or ticket -- another has come with it meanwhile
  local sockets = setmetatable({}, { __mode = "k" })
  local seat = { ticket = ticket, member = member, clients = {}, pages = {}, sockets = sockets }
  self.seats[sys.sha256(seat.ticket)], member.expected = seat, true
  local away = tables.filter(self:all_of(member), function(other)
    return other.timer
  end)
  if #away > MOST_AWAY then
    self:give_up(away[1], "You were away too long.")
  end
  return seat
end

---Ends a seat and its connections. Its member leaves, unless that is the owner, or has another.
---@param seat hh.WebSeat
---@param reason string
function Seats:give_up(seat, reason)
  if not self:get(seat.ticket) then
    return
  end
  self.seats[sys.sha256(seat.ticket)] = nil
  seat.member.expected = seat.member.expected and self:all_of(seat.member)[1] and true
  for _, page in ipairs(seat.pages) do
    page:forget()
  end
  for client in pairs(seat.clients) do
    client:close(reason)
  end
  for socket in pairs(seat.sockets) do
    socket:close()
  end
  self.room:dismiss(seat.member)
  if seat.timer then
    seat.timer:cancel()
  end
end

---@param name string a member's
---@param reason string
function Seats:end_all(name, reason)
  for _, seat in pairs(self.seats) do
    if seat.member.name == name then
      self:give_up(seat, reason)
    end
  end
end

---@param client hh.Client
---@return hh.WebSeat?
function Seats:of(client)
  for _, seat in pairs(self.seats) do
    if seat.clients[client] then
      return seat
    end
  end
end

---@param seat hh.WebSeat
---@param client hh.Client
function Seats:attach(seat, client)
  if seat.timer then
    seat.timer:cancel()
  end
  seat.clients[client], seat.timer = true, nil
end

---@param seat hh.WebSeat
---@param client hh.Client whose connection has ended
function Seats:detach(seat, client)
  seat.clients[client] = nil
  if self:get(seat.ticket) and not next(seat.clients) and not self.room.closing then
    seat.timer = self.room.scope:spawn(function()
      fiber.sleep(seat.member.owner and self.limits.owner_away_seconds or self.limits.away_seconds)
      self:give_up(seat, "You were away too long.")
    end)
  end
end

return Seats
