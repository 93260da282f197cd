-- One terminal as asciicast v2. Like a viewer, the file gets repaints and never the sandbox's
-- own bytes, so it is safe to play, and a flood adds little to it.
local fiber = require("hh.async.fiber")
local term = require("hh.core.term")

local FRAME_SECONDS = 1 / 30

---@class hh.Cast
---@field private terminal hh.Terminal
---@field private shown hh.Terminal the same, or a root shell that covers it
---@field private secrets hh.Secrets
---@field private write fun(line: table): boolean?
---@field private scope hh.Fiber
---@field private began number
---@field private shared hh.core.Screen screens of its own, which never see a secret
---@field private root? hh.core.Screen
---@field private painter hh.core.Painter
---@field private size string as last written
---@field private held string
---@field private dirty? boolean
---@field private pacing? boolean
local Cast = {}
Cast.__index = Cast

---@param room hh.Room
---@param terminal hh.Terminal
---@param secrets hh.Secrets
---@param write fun(line: table): boolean?
---@return hh.Cast
function Cast.new(room, terminal, secrets, write)
  write({
    version = 2,
    width = terminal.cols,
    height = terminal.rows,
    timestamp = os.time(),
    title = "hh: " .. room.name .. (terminal.name == "main" and "" or ", " .. terminal.name),
    env = { TERM = "xterm-256color" },
  })
  return setmetatable({
    terminal = terminal,
    shown = terminal,
    secrets = secrets,
    write = write,
    scope = fiber.scope(room.scope),
    began = fiber.now(),
    shared = term.screen(terminal.rows, terminal.cols),
    painter = term.painter(),
    size = ("%dx%d"):format(terminal.cols, terminal.rows),
    held = "",
  }, Cast)
end

---@private
function Cast:paint()
  local front = self.shown
  local seconds, size = (fiber.now() - self.began) * 1000 // 1 / 1000, ("%dx%d"):format(front.cols, front.rows)
  if size ~= self.size and self.write({ seconds, "r", size }) then
    self.size = size
  end
  local bytes = self.painter:paint(self.root or self.shared)
  self.dirty = false
  if bytes ~= "" and not self.write({ seconds, "o", bytes }) then
    self.painter:forget()
  end
end

---@private
function Cast:changed()
  self.dirty = true
  if not self.pacing then
    self.pacing = true
    self.scope:start(function()
      while self.dirty do
        self:paint()
        fiber.sleep(FRAME_SECONDS)
      end
      self.pacing = false
    end)
  end
end

---@param bytes string what the program on show printed
function Cast:output(bytes)
  local screen = self.root or self.shared
  bytes, self.held = self.secrets:mask_piece(self.held .. bytes)
  screen:feed(bytes)
  self:changed()
end

---Follows the shell's size, and the coming and going of a root shell.
---@param shown hh.Terminal
function Cast:layout(shown)
  self.shown = shown
  self.root = shown ~= self.terminal and (self.root or term.screen(shown.rows, shown.cols)) or nil
  for _, screen in ipairs({ self.shared, self.root }) do
    screen:resize(shown.rows, shown.cols)
  end
  self:changed()
end

---For a new sandbox.
function Cast:clear()
  self.held = ""
  self.shared:reset()
  self:changed()
end

function Cast:close()
  self.scope:cancel()
  self:paint()
end

return Cast
