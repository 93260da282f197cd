-- A room's terminals, by name, and how a keystroke reaches one. `main` is always there.
local Access = require("hh.terminal.access")
local Copies = require("hh.terminal.copies")
local Events = require("hh.async.events")
local Keyboard = require("hh.terminal.keyboard")
local Terminal = require("hh.terminal")
local keys = require("hh.terminal.keys")
local offers = require("hh.terminal.offers")
local tables = require("hh.util.tables")

local SIZE = { rows = 40, cols = 120 } -- until someone types

---Each event gets the terminal: "opened" and "closed"; "changed", for its screen; "output", also with
---the bytes; "layout", for a new size, typist or state, and for a new front; "typist", for the second alone.
---"copied" also gets the base64 of what its program copied, and whether that was cut short.
---"typed" gets the client, the terminal and the keys.
---@class hh.Terminals
---@field main hh.Terminal the shared shell
---@field front hh.Terminal what a client gets that names no terminal: main, or a root shell that covers it
---@field all hh.Terminal[] oldest first
---@field access hh.Access
---@field copies hh.Copies
---@field events hh.Events
---@field private room hh.Room
---@field private by_name table<string, hh.Terminal>
local Terminals = {}
Terminals.__index = Terminals

---@param room hh.Room
---@return hh.Terminals
function Terminals.new(room)
  local self = { room = room, access = Access.new(room), events = Events.new(), all = {}, by_name = {} }
  setmetatable(self, Terminals)
  offers(room, self.access)
  self.copies = Copies.new(room.scope)
  self.events:on("copied", function(terminal, base64, cut)
    local typist = terminal.typist
    if typist and typist.member.kind == "human" and not self.access:refusal(typist.member, "type", terminal) then
      self.copies:add(terminal, { client = typist, base64 = base64, cut = cut })
    end
  end)
  self.main = self:open({ name = "main" })
  self.front = self.main
  return self
end

---@param name any
---@return hh.Terminal?
function Terminals:get(name)
  return self.by_name[name]
end

---@param name string a member's
---@return hh.Terminal? their own shell
function Terminals:own(name)
  return tables.first(self.all, function(terminal)
    return terminal.owner == name and not terminal.command
  end)
end

---@private
---@param terminal hh.Terminal
function Terminals:layout_changed(terminal)
  self.events:emit("layout", terminal)
  terminal:changed()
end

---The new front takes the place of the last one, with its size and its typist.
---@private
---@param terminal hh.Terminal
function Terminals:bring_forward(terminal)
  local before = self.front
  terminal:resize(before.rows, before.cols)
  self.front, terminal.typist = terminal, before.typist
  self:layout_changed(terminal)
end

---Adds a terminal, with no program yet.
---@param options hh.TerminalOptions with a name that no open terminal has
---@return hh.Terminal
function Terminals:open(options)
  assert(not self:get(options.name), "that terminal is open already")
  options = tables.merge(SIZE, { scrollback = self.room.config.scrollback }, options)
  local terminal = Terminal.new(options, self.room.scope, self.events)
  self.all, self.by_name[terminal.name] = tables.join(self.all, { terminal }), terminal
  if terminal.account == "root" then
    self:bring_forward(terminal)
  end
  self.events:emit("opened", terminal)
  return terminal
end

---@param terminal hh.Terminal any but main
function Terminals:close(terminal)
  assert(terminal ~= self.main, "main stays open")
  if self.by_name[terminal.name] ~= terminal then
    return
  end
  self.all, self.by_name[terminal.name] = tables.without(self.all, terminal), nil
  if terminal == self.front then
    self:bring_forward(self.main)
  end
  self.events:emit("closed", terminal)
end

---Gives a terminal a client's size and colours. A member's own shell keeps their size, whoever steps in.
---@private
---@param terminal hh.Terminal
---@param client hh.Client
function Terminals:resize(terminal, client)
  local size, is_guest = client.size, terminal.owner and not terminal.command and terminal.owner ~= client.member.name
  if client.colours then
    terminal.screen:colours(client.colours.fg, client.colours.bg)
  end
  if size and not is_guest and terminal:resize(size.rows, size.cols) then
    self:layout_changed(terminal)
  end
end

---Gives a terminal the size of one who may type in it, unless another is still at its keyboard.
---@param client hh.Client
---@param terminal hh.Terminal
function Terminals:fit(client, terminal)
  local typist, access = terminal.typist, self.access
  local occupied = typist
    and typist ~= client
    and not typist.closed
    and typist.size
    and not access:refusal(typist.member, "type", terminal)
  if not occupied and not access:refusal(client.member, "type", terminal) then
    self:resize(terminal, client)
  end
end

---@private
---@param client hh.Client
---@param terminal hh.Terminal
function Terminals:set_typist(client, terminal)
  if terminal.typist ~= client then
    terminal.typist = client
    self:layout_changed(terminal)
    self.events:emit("typist", terminal)
  end
  self:resize(terminal, client)
end

---Gives a client the keyboard, even in the middle of someone else's line.
---@param client hh.Client
---@param terminal hh.Terminal
---@return string? refusal
function Terminals:take(client, terminal)
  local refusal, rival = self.access:refusal(client.member, "type", terminal), terminal.keyboard:other_holder(client)
  if refusal then
    return refusal
  elseif rival then
    rival:notice("warn", ("%s took the keyboard in %s."):format(client.member.name, terminal.name))
  end
  terminal.keyboard:take(client)
  self:set_typist(client, terminal)
end

---Decides whose turn it is.
---@private
---@param client hh.Client
---@param bytes string
---@param terminal hh.Terminal
---@param waits boolean for another's line to end
---@return boolean admitted
function Terminals:admit(client, bytes, terminal, waits)
  local keyboard = terminal.keyboard
  local rival = keyboard:other_holder(client)
  if rival and self.access:refusal(rival.member, "type", terminal) then
    keyboard:release()
    rival = nil
  end
  local plain = keys.spell(bytes)
  local holder = waits and keyboard:blocks(client, plain)
  if holder then
    local words = "%s is in the middle of a line, so your keys are dropped. Wait, or use /term take or /term mine."
    client:complain(words:format(holder), "held")
    return false
  elseif not rival then
    self:set_typist(client, terminal)
  end
  keyboard:typed(rival or client, plain)
  return true
end

---Types for a member, if they may.
---@param client hh.Client
---@param bytes string
---@param named? hh.Terminal without one the keys go to the front, and wait for nobody's turn
---@return boolean? typed
function Terminals:input(client, bytes, named)
  local terminal = named or self.front
  local refusal, is_typist = self.access:refusal(client.member, "type", terminal), terminal.typist == client
  if not is_typist and Keyboard.is_passive(bytes) then
    return
  elseif refusal then
    return client:complain(("Your typing was dropped: %s."):format(refusal), "refused")
  elseif not (terminal:running() or terminal.exit_code) then
    local cause = self.room.status.state == "ready" and "the shell is still starting."
      or "no sandbox is running. The owner starts one with /sbx podman."
    return client:complain("Your typing was dropped: " .. cause)
  elseif terminal:is_full() then
    return client:complain("Your typing was dropped: the program in the shell is not reading its input.")
  end
  if self:admit(client, bytes, terminal, named ~= nil) then
    terminal.pacer:typed(client)
    self.events:emit("typed", client, terminal, bytes)
    terminal:type(bytes)
    return true
  end
end

---Spares the next letters of a line what `input` has just decided for this one. It holds until a right, the policy, the
---turn or the program changes, and for as long as the hook's answer is kept.
---@param client hh.Client whose key has just gone through
---@param terminal hh.Terminal
---@return fun(letter: string, now: number): boolean type false if `input` must decide again
function Terminals:shortcut(client, terminal)
  local is_valid, program = self.access:validity(client.member), terminal.program
  local keyboard, pacer = terminal.keyboard, terminal.pacer
  return function(letter, now)
    local goes_on = keyboard.holder == client and terminal.typist == client and not client.closed
    if not (goes_on and program and terminal.program == program and not terminal.held and is_valid(now)) then
      return false
    end
    program.stream:send(letter)
    pacer:typed(client)
    self.events:emit("typed", client, terminal, letter)
    return true
  end
end

---@param except string a member whose own terminals do not count
---@return boolean whether any terminal is running a command, even in the background
function Terminals:any_busy(except)
  return tables.first(self.all, function(terminal)
    local modes = terminal.screen:modes()
    return terminal.owner ~= except and (terminal.command and terminal:running() or modes.busy or modes.jobs)
  end) ~= nil
end

return Terminals
