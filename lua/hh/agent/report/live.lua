-- Paces the output of a task's running commands. Only the newest matters while a command runs, so
-- what does not fit is dropped from the front; the command's result has the rest.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local FAST = { seconds = 0.2, bytes = 2048 }
local SLOW = { seconds = 2, bytes = 512 } -- once a task has shown FAST_BYTES
local FAST_BYTES = 256 * 1024

---@class hh.Live
---@field private show fun(call: string, output: string)
---@field private scope hh.Fiber
---@field private waiting table<string, string> by call
---@field private shown integer bytes
---@field private pump? hh.Fiber
local Live = {}
Live.__index = Live

---@param show fun(call: string, output: string)
---@return hh.Live
function Live.new(show)
  return setmetatable({ show = show, scope = fiber.current(), waiting = {}, shown = 0 }, Live)
end

---@private
---@return { seconds: number, bytes: integer }
function Live:pace()
  return self.shown < FAST_BYTES and FAST or SLOW
end

---@private
function Live:run()
  while next(self.waiting) do
    fiber.sleep(self:pace().seconds)
    local batch, each = self.waiting, self:pace().bytes // math.max(tables.size(self.waiting), 1)
    self.waiting = {}
    for call, output in pairs(batch) do
      if #output > each then -- from the start of a line if there is one, and on a line of its own
        output = "\n" .. output:sub(-each):gsub("^[\x80-\xbf]*", ""):gsub("^[^\n]*\n(.)", "%1")
      end
      self.shown = self.shown + #output
      self.show(call, output)
    end
  end
  self.pump = nil
end

---@param call string
---@param piece string
function Live:add(call, piece)
  self.waiting[call] = ((self.waiting[call] or "") .. piece):sub(-FAST.bytes - 1)
  self.pump = self.pump or self.scope:spawn(self.run, self)
end

---Drops what still waits of a call that has ended.
---@param call? string all, by default
function Live:drop(call)
  if call then
    self.waiting[call] = nil
  else
    self.waiting = {}
  end
end

return Live
