-- Decides when each viewer of one terminal is painted. An echo goes out at once, the typist's first. A flood is
-- painted a few times a second, and once more when it ends. A viewer that is behind is passed over
-- until it has caught up, and then gets one paint of the screen as it is by then. Past a number,
-- viewers are painted as chores, so that no keystroke waits for a crowd.
local Condition = require("hh.async.condition")
local chores = require("hh.async.chores")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local IN_FLIGHT = 16 * 1024 -- unacknowledged bytes; this bounds the lag on a slow link
local TICK = 0.01
local TICK_PER_VIEWER = 0.0004 -- a crowd is painted less often, so a flood costs about the same
local AT_ONCE = 32 -- viewers
local FLOOD_TICKS = 4
local BROWSER_TICKS = 10 -- in a flood: a browser spends far more on a paint than a terminal does
local REST_TICKS = 2 -- between paints of what is not the terminal
local REST_WAITS, MOST_REST = 4, 0.5 -- and longer after a long wait for a turn, since the room is then busy
local ECHOES = 3 -- pieces of output after a keystroke that count as its echo
local ECHO_BYTES = 1024 -- a larger piece may be the start of a flood, and only the typist's is urgent

---Sends a viewer what has changed, and must not wait. With `hurried`, whatever `soon` was called for may be left out.
---@alias hh.Paint fun(hurried?: boolean)

---@class hh.Viewer
---@field package pacer? hh.Pacer until it is closed
---@field package client hh.Client
---@field package stream hh.Stream
---@field package paint hh.Paint
---@field package queued? boolean a chore will paint it
---@field package wanted boolean
---@field package woken hh.Condition
---@field package worker hh.Fiber
local Viewer = {}
Viewer.__index = Viewer

---Paints now, or when the viewer has caught up.
---@param hurried? boolean only the terminal has changed
function Viewer:refresh(hurried)
  if self.stream:backlog() > IN_FLIGHT then
    self:soon()
  else
    self.wanted = self.wanted and hurried == true
    fiber.guard(self.paint, hurried)
  end
end

---@package
function Viewer:refresh_in_turn()
  if not self.queued then
    self.queued = true
    chores.add(function()
      self.queued = false
      if self.pacer then
        self:refresh(true)
      end
    end)
  end
end

---Asks for a paint that can wait a moment for further changes.
function Viewer:soon()
  if not self.wanted then
    self.wanted = true
    self.woken:notify()
  end
end

---Waits until the viewer has had what was sent.
function Viewer:caught_up()
  self.stream:drain(IN_FLIGHT)
end

---@package
---@param pacer hh.Pacer?
function Viewer:join(pacer)
  if self.pacer then
    self.pacer.viewers, self.pacer.by_client[self.client] = tables.without(self.pacer.viewers, self), nil
  end
  if pacer then
    pacer.viewers, pacer.by_client[self.client] = tables.join(pacer.viewers, { self }), self
  end
  self.pacer = pacer
end

---Goes over to another terminal.
---@param pacer hh.Pacer
function Viewer:move(pacer)
  if self.pacer then
    self:join(pacer)
    self:soon()
  end
end

function Viewer:close()
  self:join(nil)
  self.worker:close()
end
Viewer.__close = Viewer.close

---@class hh.Pacer
---@field package viewers hh.Viewer[]
---@field package by_client table<hh.Client, hh.Viewer>
---@field private scope hh.Fiber
---@field private typist? hh.Client
---@field private echoes integer
---@field private ticking boolean
---@field private stale boolean some viewer has not seen the last change
---@field private busy boolean there was a change during this tick
local Pacer = {}
Pacer.__index = Pacer

---@param scope hh.Fiber
---@return hh.Pacer
function Pacer.new(scope)
  local self = { scope = scope, viewers = {}, by_client = {}, echoes = 0 }
  self.ticking, self.stale, self.busy = false, false, false
  return setmetatable(self, Pacer)
end

---@package
---@return number seconds
function Pacer:tick()
  return math.max(TICK, #self.viewers * TICK_PER_VIEWER)
end

---Paces a viewer until the result is closed.
---@param client hh.Client
---@param stream hh.Stream its backlog sets the pace
---@param paint hh.Paint
---@return hh.Viewer
function Pacer:watch(client, stream, paint)
  local viewer = { client = client, stream = stream, paint = paint, wanted = false }
  viewer.woken = Condition.new()
  setmetatable(viewer, Viewer)
  viewer.worker = fiber.spawn(function()
    while true do
      while not viewer.wanted do
        viewer.woken:wait()
      end
      viewer:caught_up()
      local queued = fiber.now()
      chores.await_turn()
      local rest = math.min((fiber.now() - queued) * REST_WAITS, MOST_REST)
      viewer:refresh()
      fiber.sleep(math.max((viewer.pacer or self):tick() * REST_TICKS, rest))
    end
  end)
  viewer:join(self)
  return viewer
end

---@private
---@param everyone boolean or the typist alone
---@param spare? boolean browsers, which a later paint brings up to date
function Pacer:paint(everyone, spare)
  local first = self.by_client[self.typist]
  if first and not (spare and first.client.browser) then
    first:refresh(true)
  end
  if everyone then
    self.stale = false
    local viewers = self.viewers
    for index = 1, #viewers do
      local viewer = viewers[index]
      if spare and viewer.client.browser then
        self.stale = true
      elseif viewer ~= first and index <= AT_ONCE then
        viewer:refresh(true)
      elseif viewer ~= first then
        viewer:refresh_in_turn()
      end
    end
  end
end

---Runs while the screen keeps changing, so that an idle room has no timer.
---@private
function Pacer:follow()
  local ticks, flooded, unseen = 0, 0, 0 -- the last are ticks since browsers were painted
  repeat
    self.busy = false
    fiber.sleep(TICK) -- even in a crowd, so that the end of a flood is noticed soon
    ticks, flooded, unseen = ticks + 1, self.busy and flooded + 1 or 0, unseen + 1
    local stale, due = self.stale, (ticks + 0.5) * TICK >= self:tick() * (self.busy and FLOOD_TICKS or 1)
    if stale then
      local spare = flooded > FLOOD_TICKS and not (due and unseen >= BROWSER_TICKS)
      ticks, unseen = due and 0 or ticks, due and not spare and 0 or unseen
      self:paint(due, spare)
    end
  until due and not stale
  self.ticking = false
end

---@param client hh.Client who has just typed
function Pacer:typed(client)
  self.typist, self.echoes = client, ECHOES
end

---The screen has changed.
---@param size? integer bytes of output
function Pacer:changed(size)
  if not self.viewers[1] then
    return
  end
  local echo = self.echoes > 0
  self.stale, self.busy, self.echoes = true, true, echo and self.echoes - 1 or 0
  if echo or not self.ticking then
    self:paint(not self.ticking or (size or 0) <= ECHO_BYTES)
  end
  if not self.ticking and (not echo or (size or 0) > ECHO_BYTES) then
    self.ticking = true
    self.scope:spawn(self.follow, self)
  end
end

return Pacer
