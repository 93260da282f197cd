-- A host process on a pseudo-terminal, as a stream. Not reading it pauses the process.
local Condition = require("hh.async.condition")
local Stream = require("hh.async.stream")
local core = require("hh.core.pty")
local log = require("hh.util.log")
local process = require("hh.async.process")
local uv = require("luv")

local debug = log.new("process")

---A process on a terminal, on the host or in a sandbox.
---@class hh.OnTerminal
---@field stream hh.Stream
---@field resize fun(self, rows: integer, cols: integer)
---@field wait fun(self): integer?
---@field close fun(self)

---@class hh.Pty: hh.OnTerminal
---@field pid integer
---@field code? integer
---@field package pty hh.core.Pty
---@field package child_signal uv.uv_signal_t
---@field package exited hh.Condition
local Pty = {}
Pty.__index = Pty

---@param argv string[]
---@param options { rows: integer, cols: integer, env?: table<string, string|false>, bare?: boolean, cwd?: string }
---@return hh.Pty?
---@return string? problem
---@return string? code
function Pty.spawn(argv, options)
  local pty, problem, code =
    core.spawn(argv, process.environment(options.env, options.bare), options.rows, options.cols, options.cwd)
  if not pty then
    return nil, "cannot run " .. problem, code
  end
  debug("%d runs on a terminal %s", pty:pid(), log.command(argv))
  local self = setmetatable({
    pty = pty,
    pid = pty:pid(),
    stream = Stream.open(assert(pty:dup()), "pty"),
    child_signal = uv.new_signal(),
    exited = Condition.new(),
  }, Pty)
  self.child_signal:start("sigchld", function()
    self:reap()
  end)
  self:reap()
  return self
end

---@package
function Pty:reap()
  self.code = self.pty:reap()
  if self.code then
    self.exited:notify()
  end
end

---@param rows integer
---@param cols integer
function Pty:resize(rows, cols)
  if not self.stream.closed then
    self.pty:resize(rows, cols)
  end
end

---@return integer code the exit code, or 128 plus the signal
function Pty:wait()
  while not self.code do
    self.exited:wait()
  end
  return self.code
end

---Hangs up the terminal, and kills and reaps its process.
function Pty:close()
  if not self.child_signal:is_closing() then
    self.child_signal:close()
    self.stream:close()
    self.pty:close()
    self:reap()
  end
end
Pty.__close = Pty.close

return Pty
