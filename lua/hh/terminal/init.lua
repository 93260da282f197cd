-- One terminal: a program on a pty, and its screen. It knows nothing of who may type into it.
local Condition = require("hh.async.condition")
local Keyboard = require("hh.terminal.keyboard")
local Pacer = require("hh.terminal.pacer")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local term = require("hh.core.term")

-- Undoes what a dead program may have left on, and keeps its last words in view.
local MODES_OFF = "\24\27[?1049;1000;1004;1006;2004l\27[20l\27[!p\27[0 q"
local INPUT_BACKLOG = 1024 * 1024
local START_SECONDS = 5

---@alias hh.Opener fun(rows: integer, cols: integer): hh.OnTerminal?, string?

---@class hh.TerminalOptions
---@field name string
---@field owner? string the member whose own it is; nobody for a shared one
---@field account? string "root", for a root shell
---@field command? string what it runs in place of a shell
---@field rows? integer
---@field cols? integer
---@field scrollback? integer lines

---@class hh.Terminal: hh.TerminalOptions
---@field id integer no other terminal has had it
---@field rows integer
---@field cols integer
---@field screen hh.core.Screen
---@field pacer hh.Pacer paints its viewers
---@field keyboard hh.Keyboard
---@field outputs integer goes up whenever its program prints
---@field showing? true all screens are turned to it
---@field exit_code? integer its command has ended, and Enter runs it again
---@field typist? hh.Client who typed last, and whose size it has
---@field program? hh.OnTerminal
---@field held? { queue: (string|fun())[], bytes: integer } typing, and the work that it waits for
---@field private started hh.Condition
---@field private entered hh.Condition
---@field private events hh.Events
local Terminal = {}
Terminal.__index = Terminal

local last_id = 0

---@param options hh.TerminalOptions with its size
---@param scope hh.Fiber
---@param events hh.Events those of hh.Terminals
---@return hh.Terminal
function Terminal.new(options, scope, events)
  last_id = last_id + 1
  local self = tables.merge(options, {
    id = last_id,
    screen = term.screen(options.rows, options.cols, options.scrollback),
    started = Condition.new(),
    entered = Condition.new(),
    pacer = Pacer.new(scope),
    keyboard = Keyboard.new(),
    outputs = 0,
    events = events,
  })
  return setmetatable(self, Terminal)
end

---Its screen has changed.
---@param output? string what the program printed
function Terminal:changed(output)
  self.outputs = self.outputs + (output and 1 or 0)
  self.pacer:changed(output and #output) -- first, since someone may be waiting for an echo
  if output then
    self.events:emit("output", self, output)
  end
  self.events:emit("changed", self)
end

---@return boolean
function Terminal:running()
  return self.program ~= nil
end

---@return boolean whether its program has stopped reading its input
function Terminal:is_full()
  return self.program ~= nil and self.program.stream:backlog() + (self.held and self.held.bytes or 0) > INPUT_BACKLOG
end

---Waits, for a few seconds at most, until there is a program to type into.
function Terminal:await_program()
  fiber.timeout(START_SECONDS, function()
    while not (self.program or self.exit_code) do
      self.started:wait()
    end
  end)
end

---@param bytes string
function Terminal:type(bytes)
  if self:is_full() then
    return
  elseif self.program and self.held then
    self.held.bytes = self.held.bytes + #bytes
    table.insert(self.held.queue, bytes)
  elseif self.program then
    self.program.stream:send(bytes)
  elseif self.exit_code and bytes:find("\r") then
    self.entered:notify()
  end
end

---Does some work between what has been typed so far and what is typed next.
---@param scope hh.Fiber
---@param seconds number after which the typing goes on without it
---@param work fun()
function Terminal:hold(scope, seconds, work)
  if self.held then
    return table.insert(self.held.queue, work)
  end
  local queue, program = { work }, self.program
  self.held = { queue = queue, bytes = 0 }
  scope:start(function()
    local _ <close> = fiber.defer(function()
      self.held = nil
    end)
    local deadline = fiber.now() + seconds
    for _, item in ipairs(queue) do
      if type(item) == "function" then
        local running = scope:spawn(item)
        fiber.timeout(math.max(deadline - fiber.now(), 0), running.ended, running)
      elseif program and program == self.program then
        program.stream:send(item)
      end
    end
  end)
end

---@param rows integer
---@param cols integer
---@return boolean changed
function Terminal:resize(rows, cols)
  if rows == self.rows and cols == self.cols then
    return false
  end
  self.rows, self.cols = rows, cols
  self.screen:resize(rows, cols)
  if self.program then
    self.program:resize(rows, cols)
  end
  return true
end

---@private
---@param bytes string
function Terminal:show(bytes)
  local reply, copied, cut = self.screen:feed(bytes)
  if copied then
    self.events:emit("copied", self, copied, cut)
  end
  if reply then
    self:type(reply)
  end
  self:changed(bytes)
end

---Runs one program to its end.
---@param open hh.Opener
---@return integer? code its exit code, or -1 if that is not known
---@return string? problem
function Terminal:run(open)
  local rows, cols = self.rows, self.cols
  local program <close>, problem = open(rows, cols)
  if not program then
    return nil, problem
  elseif rows ~= self.rows or cols ~= self.cols then
    program:resize(self.rows, self.cols)
  end
  self.program = program
  self.started:notify()
  local _ <close> = fiber.defer(function()
    self.program = nil
  end)
  local code
  fiber.race(function()
    for bytes in program.stream.read, program.stream do
      self:show(bytes)
    end
    code = code or self.command and program:wait()
  end, function()
    code = program:wait()
    -- A background job may hold the terminal open, so the end of output may never come. A command's
    -- last lines tell its result, so they get a longer wait than a shell's.
    local quiet, seen = self.command and 2 or 0.1, nil
    fiber.timeout(5 * quiet, function()
      while seen ~= self.outputs do
        seen = self.outputs
        fiber.sleep(quiet)
      end
    end)
  end)
  return code or -1
end

---@private
---@param words string
function Terminal:print_note(words)
  self:show(("%s\r\n\27[2m[%s]\27[m\r\n"):format(MODES_OFF, words))
end

---Runs a command, and again at each Enter after its end, until cancelled or it cannot be started.
---@param open hh.Opener
---@return string? problem
function Terminal:rerun(open)
  while true do
    local code, problem = self:run(open)
    if not code then
      return problem
    end
    self.exit_code = code
    self:print_note(
      ("It ended with code %d. Enter runs it again, and /term close %s closes this."):format(code, self.name)
    )
    self.events:emit("layout", self)
    self.entered:wait()
    self.exit_code = nil
    self.events:emit("layout", self)
  end
end

---Keeps a shell running until cancelled: when one exits, a new one starts.
---@param open hh.Opener
function Terminal:keep(open)
  local _ <close> = fiber.defer(function()
    self.screen:reset()
    self.screen:feed("\27[3J") -- the scrollback goes with its sandbox
    self:changed()
  end)
  local pause = 0
  while true do
    local started = fiber.now()
    local _, problem = self:run(open)
    self:print_note(problem or "The shell exited; this is a new one.")
    pause = fiber.now() - started > 1 and 0 or math.min(pause * 2 + 0.02, 5)
    fiber.sleep(pause)
  end
end

return Terminal
