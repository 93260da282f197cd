-- The browser door: listens, checks each request, and hands it to a route or answers with one of the page's files.
local Assets = require("hh.doors.web.assets")
local Listening = require("hh.doors.listening")
local Mutex = require("hh.async.mutex")
local Seats = require("hh.doors.web.seats")
local Stream = require("hh.async.stream")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local net = require("hh.async.net")
local preview = require("hh.gates.previews.proxy")
local site = require("hh.doors.web.site")
local tables = require("hh.util.tables")

local DEFAULT_PORT = 4174

---@class hh.WebLimits
local LIMITS = {
  strangers = 1024, -- connections that have not shown a token or a ticket
  strangers_each = 512, -- of those, from one address; a browser opens six
  request_seconds = 10, -- for a head, a hello, or a file of the page
  ping_seconds = 20,
  away_seconds = 120, -- for which a seat is kept
  owner_away_seconds = 12 * 3600,
  transfers_each = 8, -- at once, for one member
  file_bytes = 1024 * 1024 * 1024,
}

---One request, which has passed the checks of `Host` and `Origin`.
---@class hh.Visit
---@field door hh.WebDoor
---@field house hh.House
---@field socket hh.Stream
---@field request hh.HttpRequest
---@field path string the target without its query, not decoded
---@field address string the client's, even behind a proxy
---@field respond fun(status: integer, body: string, headers?: table<string, string>) adds the door's own headers
---@field mark_member fun() stops counting the connection against the limits for strangers
---@field member fun(): hh.Member? whose ticket it carries, as a bearer token or as a WebSocket's subprotocol

---It answers by itself, or returns a status and the words to answer with. The connection then ends.
---@alias hh.WebRoute fun(visit: hh.Visit): integer?, string?

---@type table<string, hh.WebRoute> by a path's first part
local ROUTES = {
  frames = require("hh.doors.web.frames"),
  desktop = require("hh.doors.web.desktop"),
  files = require("hh.doors.web.files"),
}

---@class hh.WebDoor: hh.ListeningDoor
---@field url? string its address behind a proxy
---@field limits hh.WebLimits
---@field seats hh.WebSeats
---@field private house hh.House
---@field private wanted? string "ADDR:PORT"
---@field private assets hh.Assets
---@field private opening hh.Mutex
---@field private strangers table<string, integer> by address, with the sum under "all"
local Door = setmetatable({}, Listening)
Door.__index = Door

---@class hh.WebOptions
---@field listen? string "ADDR:PORT", in place of the room file's
---@field attended? boolean a person can be asked, so an address on the network is withheld
---@field limits? table changes to the limits

---Gives a house a browser door, and opens it if it was asked for or a name has a link. Otherwise it is shut until `open`.
---@param house hh.House
---@param options? hh.WebOptions
---@return hh.WebDoor?
---@return string? problem
function Door.add(house, options)
  options = options or {}
  local config = house.room.config.web or {}
  local self = setmetatable({
    house = house,
    wanted = options.listen or config.listen,
    attended = options.attended,
    url = config.url and config.url:gsub("/*$", "/", 1),
    limits = tables.merge(LIMITS, options.limits),
    opening = Mutex.new(),
    strangers = counts.new(),
  }, Door)
  house.doors.web = self
  if options.listen or house.room.config.web then
    local ok, problem = self:open()
    if not ok then
      return nil, problem
    elseif not self:is_local() then
      house.room:notice("warn", "The browser door is open to the network in plain HTTP, which can be read on the way.")
    end
  elseif house.room.invites:have_links() then
    local ok, problem = self:open()
    if not ok then
      house.room:notice("warn", ("The links of invited names do not work now: %s."):format(problem))
    end
  end
  return self
end

---@private
---@param visit hh.Visit
function Door:send_file(visit)
  local asset, problem = self.assets:get(visit.path)
  local tags = visit.request.headers["if-none-match"] or ""
  if problem then
    self.house.room:tell_owner("error", "A part of the page is missing: " .. problem)
    visit.respond(502, "This part of the page could not be fetched. The owner has been told why.\n")
  elseif not asset then
    visit.respond(404, "There is no such page. The room is at /.\n")
  elseif tags:find(asset.tag, 1, true) then
    visit.socket:write(http.head(http.status_line(304), tables.merge(site.HEADERS, { etag = asset.tag })))
  else
    visit.respond(200, asset.body, { ["content-type"] = asset.type, etag = asset.tag })
  end
end

---@private
---@param socket hh.Stream
---@param peer string
---@param mark_member fun()
---@return boolean? again the connection can take another request
function Door:answer(socket, peer, mark_member)
  local seconds = self.limits.request_seconds
  local request, problem, status = fiber.timeout(seconds, http.read_request, socket)
  local function respond(code, body, headers)
    local head, bare = tables.merge(site.HEADERS, headers), request and request.method == "HEAD"
    socket:send(http.response(http.status_line(code), head, body, bare))
    if not fiber.timeout(seconds, socket.drain, socket) then
      socket:close()
    end
  end
  if not request then
    return math.type(status) and respond(status, ("That request was refused: %s.\n"):format(problem)) or nil
  end
  local share = self.house.previews:named(request.headers.host)
  if share then
    return preview.answer(self.house.previews, share, socket, request, mark_member)
  end
  local refusal = site.refusal(request, self.name, self.url)
  if refusal then
    return respond(403, refusal .. "\n", { connection = "close" })
  end
  local visit = { door = self, house = self.house, socket = socket, request = request, respond = respond }
  visit.path, visit.mark_member = request.target:match("^[^?]*"), mark_member
  visit.address = self.url and site.forwarded_for(request) or peer
  function visit.member()
    local ticket = request.headers.authorization or request.headers["sec-websocket-protocol"] or ""
    local seat = self.seats:get(ticket:sub(-64):match("%x+$"))
    if seat then
      seat.sockets[socket] = true -- it ends with the seat, since the owner never leaves
      return seat.member
    end
  end
  local route = ROUTES[visit.path:match("^/([^/]+)")]
  if route then
    local code, words = route(visit)
    if code then
      respond(code, words, { connection = "close", ["cache-control"] = "no-store" })
    end
  elseif request.method ~= "GET" and request.method ~= "HEAD" or request.framing ~= 0 then
    respond(405, "The page's files can only be read.\n", { allow = "GET, HEAD", connection = "close" })
  else
    self:send_file(visit)
    return request.version == "1.1" and not http.options(request, "connection").close
  end
end

---@protected
---@param handle uv.uv_tcp_t
function Door:serve(handle)
  local peer, strangers, limits = handle:getpeername(), self.strangers, self.limits
  local socket <close> = Stream.wrap(handle)
  local address = peer and peer.ip:gsub("^::ffff:", "")
  if not address then
    return
  elseif strangers.all >= limits.strangers or strangers[address] >= limits.strangers_each then
    http.respond(socket, 503, "Too many others are connecting to this room. Try again in a moment.\n")
    return
  end
  local stranger <close> = counts.hold(strangers, address, "all")
  local give_way = fiber.sharing()
  while self:answer(socket, address, stranger.close) and not socket.closed do
    give_way()
  end
end

---@protected
function Door:on_listen()
  if next(self.house.previews.shares) then
    self.house.previews:announce() -- they listen where this door does
  end
end

---Opens the door, if it is shut, until the room closes.
---@return boolean? ok
---@return string? problem
function Door:open()
  local _ <close> = self.opening:lock()
  if self.port then
    return true
  end
  local room = self.house.room
  local assets, problem = Assets.load(function(line)
    room:tell_owner("info", line)
  end)
  if not assets then
    return nil, "cannot serve the page: " .. tostring(problem):gsub("%.$", "")
  end
  self.assets, self.scope = assets, self.scope or fiber.scope(room.scope)
  self.seats = self.seats or Seats.new(room, self.limits)
  function room.routes._room.leave(client)
    local seat = self.seats:of(client)
    if seat then
      self.seats:give_up(seat, "You have left the room.")
    end
    client:close("You have left the room.")
  end
  return self:start(self.wanted, DEFAULT_PORT, "--web")
end

---@param kind hh.LinkKind
---@param token? string an invited name's, in place of that kind's
---@return string
function Door:link(kind, token)
  local base = self.url or ("http://%s/"):format(net.join(net.reachable(self.address), self.port))
  local admission = self.house.admission
  return base .. "#" .. (token or admission.links:issue(kind, admission.limits.token_seconds))
end

---Ends every link. Guests who are here stay, but the owner's browsers do not.
function Door:revoke()
  self.house.admission.links:revoke()
  self.seats:end_all(self.house.room.owner, "The owner's link was revoked.")
  self.house.previews:revoke(self.house.room.owner)
end

return Door
