-- What each person's connection looks at, and whose hand is up. It is all sent in frames, `terminals`
-- and `view`, so that every kind of screen shows the same.
local Terminal = require("hh.terminal")
local chores = require("hh.async.chores")
local fiber = require("hh.async.fiber")
local frames = require("hh.terminal.frames")
local json = require("hh.core.frame")
local send_overview = require("hh.terminal.overview")
local tables = require("hh.util.tables")

local GATHER_SECONDS, GATHER_PER_VIEW = 0.02, 0.005 -- a crowd gets its frames less often
local CROWD = 16 -- views; with more, the list of who views what is sent only in batches

---@class hh.View
---@field client hh.Client
---@field terminal hh.Terminal
---@field viewer? hh.Viewer what paints it
---@field following? string a member's name
---@field overview? hh.Fiber sends the overview
---@field chosen? boolean the client knows that there can be several terminals
---@field package before? hh.Terminal where it was, until all screens were turned
---@field by? string who moved it last, if not the client
---@field may_type? boolean
---@field package stale? boolean rights have changed
---@field seen table<hh.Terminal, integer> each one's `outputs`, when it was last in view
---@field package sent { list?: table, state?: string }

---@class hh.Views
---@field hands string[] those who have raised one, the first to do so first
---@field showing? { terminal: hh.Terminal, by: string } all screens are turned to it
---@field private room hh.Room
---@field private terminals hh.Terminals
---@field blank hh.Terminal for one whom the policy lets view nothing
---@field private views table<hh.Client, hh.View>
---@field private count integer of those
---@field private latest table<string, hh.View> by member: the one that followers go with
---@field private noticed table<hh.Terminal, true> everyone who is elsewhere knows of its new output
---@field private list? table the `terminals` frame, while it is true
---@field private recent? table the last one, while it names the right terminals
---@field private used? boolean the room has had a second terminal, or a raised hand
---@field private send_timer? hh.Fiber
local Views = {}
Views.__index = Views

---@param room hh.Room
---@param terminals hh.Terminals
---@return hh.Views
function Views.new(room, terminals)
  local self = { room = room, terminals = terminals, views = {}, count = 0, latest = {}, noticed = {}, hands = {} }
  self.blank = Terminal.new({ name = "", rows = 1, cols = 2 }, room.scope, terminals.events)
  setmetatable(self, Views)
  ---@param events hh.Events
  ---@param methods table<string, function> by event
  local function listen(events, methods)
    for event, method in pairs(methods) do
      events:on(event, function(subject)
        method(self, subject)
      end)
    end
  end
  listen(room.events, { connect = Views.on_connect, disconnect = Views.on_disconnect, released = Views.on_disconnect })
  listen(room.events, { grant = Views.on_rights, revoke = Views.on_rights, policy = Views.on_rights })
  listen(terminals.events, { opened = Views.on_opened, closed = Views.on_closed, layout = Views.changed })
  listen(terminals.events, { output = Views.on_output, typist = Views.on_typist })
  return self
end

---@param client hh.Client
---@return hh.View? nil for an agent
function Views:of(client)
  return self.views[client]
end

---@return table the `terminals` frame
function Views:frame()
  self.list = self.list or frames.terminals(self.terminals.all, self.used and self.views or {}, self.hands)
  self.recent = self.list
  return self.list
end

---Sends a client what has changed for it. While the room has only `main`, that is only a client that sent `watch`.
---@private
---@param view hh.View
function Views:send_state(view)
  if not (self.used or view.chosen) then
    return
  end
  local client, list = view.client, self.count > CROWD and self.recent or self:frame()
  if view.sent.list ~= list then
    view.sent.list = list
    client:deliver(list)
  end
  local state = frames.view(self.terminals.all, view)
  local encoded = json.encode(state)
  if view.sent.state ~= encoded then
    view.sent.state = encoded
    client:deliver(state)
  end
end

---Sends everyone their state after a short delay, so that several changes go out as one.
---@private
function Views:send_soon()
  self.send_timer = self.send_timer
    or self.room.scope:spawn(function()
      fiber.sleep(math.max(GATHER_SECONDS, self.used and self.count * GATHER_PER_VIEW or 0))
      self.send_timer, self.recent = nil, nil
      for client, view in pairs(tables.merge(self.views)) do
        if self.count > CROWD and (self.used or view.stale) then
          chores.await_turn()
        end
        if view.stale and not client.closed then
          self:recheck(view)
        end
        self:send_state(view)
      end
    end)
end

---@private
function Views:changed()
  self.list = nil
  self:send_soon()
end

---@private
---@param view hh.View
---@param terminal hh.Terminal?
---@return boolean
function Views:may_view(view, terminal)
  return terminal ~= nil
    and self.terminals:get(terminal.name) == terminal
    and not self.terminals.access:refusal(view.client.member, "view", terminal)
end

---Where a view goes when nobody has chosen. A client that knows only `main` stays with that.
---@private
---@param view hh.View
---@return hh.Terminal
function Views:default_terminal(view)
  local own = view.chosen and self.terminals:own(view.client.member.name) or nil
  local front = self.terminals.front
  return self:may_view(view, own) and own or self:may_view(view, front) and front or self.blank
end

---@private
---@param view hh.View
---@param terminal hh.Terminal
---@param by? string
function Views:move(view, terminal, by)
  local before, member = view.terminal, view.client.member
  view.terminal, view.by, self.latest[member.name] = terminal, by, view
  view.may_type = terminal ~= self.blank and not self.terminals.access:refusal(member, "type", terminal)
  if before == terminal then
    return self:send_state(view)
  end
  view.seen[before], self.noticed[before] = before.outputs, nil
  if before.typist == view.client and view.chosen and (before.account or terminal.account) ~= "root" then
    before.typist = nil
    before.keyboard:release()
  end
  self:changed()
  self:send_state(view)
  if view.viewer then
    view.viewer:move(terminal.pacer)
  end
  if not by then
    self.terminals:fit(view.client, terminal)
  end
  for _, other in pairs(tables.merge(self.views)) do
    if other.following == member.name and other.terminal ~= terminal and self:may_view(other, terminal) then
      self:move(other, terminal, member.name)
    end
  end
end

---Puts a view to the policy again.
---@private
---@param view hh.View
function Views:recheck(view)
  view.stale = nil
  if self:may_view(view, view.terminal) then
    view.may_type = not self.terminals.access:refusal(view.client.member, "type", view.terminal)
    self:send_state(view)
  else
    self:move(view, self:default_terminal(view), "hh")
  end
end

---@private
---@param view hh.View
local function end_modes(view)
  if view.overview then
    view.overview:cancel()
  end
  view.overview, view.following, view.chosen = nil, nil, true
end

---Shows a client the terminal that it asks for.
---@param view hh.View
---@param terminal? hh.Terminal by default the one that all screens show, else its own, else main
---@return string? refusal
function Views:watch(view, terminal)
  local refusal = terminal and self.terminals.access:refusal(view.client.member, "view", terminal)
  if refusal then
    return refusal
  end
  end_modes(view)
  view.before = terminal == view.terminal and view.before or nil
  local showing = not terminal and self.showing
  if showing and self:may_view(view, showing.terminal) then
    view.before = self:default_terminal(view)
    self:move(view, showing.terminal, showing.by)
  else
    self:move(view, terminal or self:default_terminal(view))
  end
end

---Shows a client the next terminal that it may view.
---@param view hh.View
---@param step 1|-1
function Views:step(view, step)
  local all = self.terminals.all
  local at = tables.find(all, view.terminal) or 1
  for distance = 1, #all do
    local terminal = all[(at + distance * step - 1) % #all + 1]
    if self:may_view(view, terminal) then
      self:watch(view, terminal)
      return
    end
  end
end

---Keeps a view on whatever a person looks at.
---@param view hh.View
---@param name any
---@return string? refusal
function Views:follow(view, name)
  local leader = self.latest[name]
  if not leader or name == view.client.member.name then
    return leader and "that is you" or "no such person is here"
  end
  end_modes(view)
  view.following, view.before = name, nil
  self:move(view, self:may_view(view, leader.terminal) and leader.terminal or view.terminal, name)
end

---Sends a client the last lines of every terminal, until it watches one.
---@param view hh.View
function Views:show_overview(view)
  end_modes(view)
  view.overview = self.room.scope:spawn(send_overview, self.terminals, view)
  self:send_state(view)
end

---Moves each of a member's screens.
---@param member hh.Member
---@param terminal hh.Terminal
---@param by string
function Views:lead(member, terminal, by)
  for client in pairs(member:all_clients()) do
    local view = self.views[client]
    if view and view.before then
      view.before = terminal
    elseif view and view.chosen and self:may_view(view, terminal) then
      end_modes(view)
      self:move(view, terminal, by)
    end
  end
end

---Turns every screen to one terminal, latecomers' too, or back to where each was.
---@param terminal hh.Terminal?
---@param by string
function Views:show_all(terminal, by)
  for _, each in ipairs(self.terminals.all) do
    each.showing = each == terminal or nil
  end
  self.recent = nil
  self.showing = terminal and { terminal = terminal, by = by }
  self.terminals.access:forget()
  self:on_rights({})
  self:changed()
  for client, view in pairs(tables.merge(self.views)) do
    local before, mover = view.before, client.member.name ~= by and by or nil
    if terminal and view.chosen and self:may_view(view, terminal) then
      end_modes(view)
      view.before = before or view.terminal
      self:move(view, terminal, mover)
    elseif not terminal and before then
      view.before = nil
      self:move(view, self:may_view(view, before) and before or self:default_terminal(view), mover)
    end
  end
end

---@param name string
---@param raised boolean
---@return boolean changed
function Views:raise(name, raised)
  if (tables.find(self.hands, name) ~= nil) == raised then
    return false
  end
  self.hands, self.used = raised and tables.join(self.hands, { name }) or tables.without(self.hands, name), true
  self:changed()
  return true
end

---Paints a client's terminal, whichever that is, until the result is closed.
---@param client hh.Client a person's
---@param stream hh.Stream its backlog sets the pace
---@param paint hh.Paint
---@return hh.Viewer
function Views:paint(client, stream, paint)
  local view = self.views[client]
  view.viewer = view.terminal.pacer:watch(client, stream, paint)
  return view.viewer
end

---@private
---@param client hh.Client
function Views:on_connect(client)
  if client.member.kind ~= "human" or client.closed then
    return
  end
  local view, name = self.views[client], client.member.name
  if view then
    return self:on_return(view)
  end
  view = { client = client, terminal = self.blank, seen = setmetatable({}, { __mode = "k" }), sent = {} }
  for _, terminal in ipairs(self.terminals.all) do
    view.seen[terminal] = terminal.outputs
  end
  self.views[client], self.count, self.noticed = view, self.count + 1, {}
  if client.watches then
    local wanted = not self.showing and self.terminals:get(client.watches) or nil
    self:watch(view, self:may_view(view, wanted) and wanted or nil)
    return
  end
  view.terminal = self:default_terminal(view)
  self.latest[name] = self.latest[name] or view
  if self.used then
    self:changed()
    self:recheck(view)
  end
end

---A kept client's view has stayed, and has been moved like any other.
---@private
---@param view hh.View
function Views:on_return(view)
  view.sent, self.recent = {}, nil
  self:changed()
  self:recheck(view)
  if view.overview then
    self:show_overview(view)
  end
end

---@private
---@param client hh.Client
function Views:on_disconnect(client)
  local view, name = self.views[client], client.member.name
  if not view then
    return
  end
  if view.overview then
    view.overview:cancel()
  end
  if not client.kept then
    self.views[client], self.count = nil, self.count - 1
  end
  if self.latest[name] == view then
    self.latest[name] = self.views[next(client.member.clients) or next(client.member.away)]
  end
  if not self.latest[name] then
    self:raise(name, false)
    for _, other in pairs(self.views) do
      other.following = other.following ~= name and other.following or nil
    end
  end
  if self.used or view.terminal.typist == client then
    self:changed()
  end
end

---One member's rights have changed, or else the policy.
---@private
---@param change { target?: string }
function Views:on_rights(change)
  local member = self.room.members[change.target]
  for client in pairs(member and member.clients or {}) do
    if self.views[client] then
      self:recheck(self.views[client])
    end
  end
  if not change.target then
    for _, view in pairs(self.views) do
      view.stale = true
    end
    self:send_soon()
  end
end

---@private
---@param terminal hh.Terminal
function Views:on_opened(terminal)
  self.used, self.recent = true, nil
  self:changed()
  for _, view in pairs(terminal == self.terminals.front and tables.merge(self.views) or {}) do
    if view.terminal == self.terminals.main and self:may_view(view, terminal) then
      self:move(view, terminal, "hh")
    end
  end
end

---@private
---@param terminal hh.Terminal
function Views:on_closed(terminal)
  self.noticed[terminal], self.recent = nil, nil
  self:changed()
  if self.showing and self.showing.terminal == terminal then
    self:show_all(nil, "hh")
  end
  local main = terminal.account == "root" and self.terminals.main or nil
  for _, view in pairs(tables.merge(self.views)) do
    if view.terminal == terminal then
      self:move(view, self:may_view(view, main) and main or self:default_terminal(view), "hh")
    end
  end
end

---@private
---@param terminal hh.Terminal
function Views:on_output(terminal)
  if self.used and not self.noticed[terminal] then
    self.noticed[terminal] = true
    self:send_soon()
  end
end

---A hand goes down when someone comes to help.
---@private
---@param terminal hh.Terminal
function Views:on_typist(terminal)
  if terminal.owner and terminal.owner ~= terminal.typist.member.name then
    self:raise(terminal.owner, false)
  end
end

return Views
