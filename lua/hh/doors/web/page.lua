-- One tab of a browser, which outlives its connections. Its client is reopened for each, so the room keeps what it
-- views and what it waits for. What must not be lost is numbered in each direction, and sent again until it is heard.
local Mutex = require("hh.async.mutex")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PAGES_AWAY = 4 -- of one seat
local UNHEARD_FRAMES, UNHEARD_BYTES = 256, 4 * 1024 * 1024
local ACK_SECONDS = 0.5 -- one `heard` answers all the keys of that long
local TAKEN = { _room = "bye", text = "A copy of this tab has taken its place.", retry = true, taken = true }

---@class hh.WebPage
---@field private room hh.Room
---@field package tab string the name that it gives itself
---@field private place string tells the tab whether this is the page that it last knew
---@field private attempt number counts its connections, so that a late hello cannot displace a newer one
---@field private connected hh.Mutex held by its connection
---@field package client? hh.Client
---@field private out? fun(frame: table) sends on its connection
---@field private greeting? boolean the room is telling it how things stand
---@field private greeted table<string, true> the notices that came with a greeting
---@field private watches string|true
---@field private heard integer the last of its frames that the room has had
---@field private sent integer the number of the last frame for it
---@field private unheard { frame: table, bytes: integer }[]
---@field private bytes integer of those
---@field private acking? hh.Fiber
local Page = {}
Page.__index = Page

---Whether a frame is for this page alone, and will not come with the next greeting.
---@param value table
---@return boolean
local function is_private(value)
  return value._chat == "result"
    or value._chat == "notice" and not value.ts
    or value._room == "pick"
    or value._sbx == "offer"
    or value._sbx == "copy"
end

---@param room hh.Room
---@param hello table
---@return hh.WebPage
local function new(room, hello)
  return setmetatable({
    room = room,
    tab = hello.tab,
    place = text.token(8),
    attempt = hello.attempt,
    watches = type(hello.term) == "string" and hello.term or true,
    connected = Mutex.new(),
    greeted = {},
    heard = 0,
    sent = 0,
    unheard = {},
    bytes = 0,
  }, Page)
end

---The page that sent a hello, once its last connection has ended. It is the caller's until it is closed.
---@param room hh.Room
---@param seat hh.WebSeat? whose ticket the hello has
---@param hello table
---@return hh.WebPage? page nil for a client that names no tab
---@return table? bye if it is not the newest connection of that tab
function Page.claim(room, seat, hello)
  if hello.page ~= true or type(hello.tab) ~= "string" or type(hello.attempt) ~= "number" then
    return nil
  end
  local page = tables.lookup(seat and seat.pages or {}, "tab", hello.tab)
  if page and hello.attempt <= page.attempt then
    return nil, TAKEN
  elseif page then
    page.attempt = hello.attempt
    if page.out then
      page.out(TAKEN) -- the connection is dead, unless the tab was duplicated
    end
    local _ <close> = page.connected:lock()
    if page.attempt ~= hello.attempt then
      return nil, TAKEN
    end
  end
  if not (page and page.client.kept) then
    page = new(room, hello)
  end
  page.connected:lock()
  return page
end

---Its connection has ended.
function Page:__close()
  self.out = nil
  self.connected:__close()
end

---@private
function Page:drop_oldest()
  self.bytes = self.bytes - table.remove(self.unheard, 1).bytes
end

---@private
---@param value table from the room
function Page:receive(value)
  if is_private(value) then
    if self.greeting and value._chat == "notice" then
      if self.greeted[value.text] then
        return
      end
      self.greeted[value.text] = true
    end
    self.sent = self.sent + 1
    value = tables.merge(value, { n = self.sent })
    local bytes = #frame.encode(value)
    self.bytes, self.unheard[#self.unheard + 1] = self.bytes + bytes, { frame = value, bytes = bytes }
    while #self.unheard > UNHEARD_FRAMES or self.bytes > UNHEARD_BYTES and self.unheard[2] do
      self:drop_oldest()
    end
    if self.greeting then
      return -- it must follow the older ones
    end
  end
  if self.out then
    self.out(value)
  end
end

---As `Room:join`. Follow it with `begin`.
---@param who hh.Who
---@param out fun(frame: table)
---@return hh.Client?
---@return string? reason
function Page:join(who, out)
  self.out, self.greeting = out, true
  return self.room:join(tables.merge(who, { client = self.client, watches = self.watches }), function(value)
    self:receive(value)
  end)
end

---Ends the greeting, and sends again what the page has not heard.
---@param seat hh.WebSeat
---@param client hh.Client
function Page:begin(seat, client)
  local out = assert(self.out)
  out({ _room = "placed", place = self.place, heard = self.heard })
  self.client, self.greeting, client.kept = client, nil, true
  for _, entry in ipairs(self.unheard) do
    out(entry.frame)
  end
  local others = tables.without(seat.pages, self)
  local away = tables.filter(others, function(page)
    return page.client.closed
  end)
  for index = 1, #away - PAGES_AWAY do
    away[index]:forget()
    others = tables.without(others, away[index])
  end
  seat.pages = tables.join(others, { self })
end

---As `Client:send`, but a numbered frame counts only once.
---@param value table
function Page:send(value)
  local client, number = assert(self.client), math.tointeger(value.n)
  if value._room == "heard" then
    while self.unheard[1] and self.unheard[1].frame.n <= (math.tointeger(value.to) or 0) do
      self:drop_oldest()
    end
    return
  elseif number and number <= self.heard then
    return
  elseif number then
    self.heard = number
    self.acking = self.acking
      or self.room.scope:spawn(function()
        fiber.sleep(ACK_SECONDS)
        self.acking = nil
        client:deliver({ _room = "heard", to = self.heard })
      end)
  end
  client:send(value)
end

---It will not be back.
function Page:forget()
  self.client:release()
end

return Page
