-- How far an open task has come, gathered from its events, so that a screen that comes late can be told.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_STEPS, MOST_RUNNING = 5000, 256 -- an outside program's events have no other bound
local LINE_BYTES, OUTPUT_BYTES = 200, 4096
local FRAME_BYTES, FIELD_BYTES = 480 * 1024, 40 -- so that a frame stays within its bound, even if JSON doubles them
local LABELS = { "refused", "stopped" }

---@class hh.ShownStep
---@field call string
---@field text string
---@field state "asking"|"running"|"ok"|"failed"|"refused"|"stopped"
---@field code? integer
---@field output? string the end of what it has printed, while it runs

---@class hh.TaskProgress
---@field private steps hh.ShownStep[]
---@field private plan? string
---@field private open table<string, hh.ShownStep> by call
local Progress = {}
Progress.__index = Progress

---@return hh.TaskProgress
function Progress.new()
  return setmetatable({ steps = {}, open = {} }, Progress)
end

---@param event table as members get it
function Progress:hear(event)
  local kind, call, words = event.kind, event.call or "", event.text or ""
  local step = self.open[call]
  if kind == "plan" then
    self.plan = text.shorten(words, OUTPUT_BYTES)
  elseif kind == "tool" and #call <= LINE_BYTES then
    step = { call = call, text = text.brief(words, LINE_BYTES), state = "running" }
    tables.keep(self.steps, step, MOST_STEPS)
    self.open[call] = tables.size(self.open) < MOST_RUNNING and step or nil
  elseif kind == "output" and step then
    step.output = ((step.output or "") .. words):sub(-OUTPUT_BYTES):gsub("^[\x80-\xbf]+", "")
  elseif kind == "result" and step then
    step.state = tables.find(LABELS, event.label) and event.label or event.failed and "failed" or "ok"
    step.code, step.output, self.open[call] = event.code, nil, nil
  end
end

---@param call string?
---@param state "asking"|"running"
function Progress:mark(call, state)
  if self.open[call] then
    self.open[call].state = state
  end
end

---@return { plan?: string, steps: hh.ShownStep[], earlier?: integer } fields of a frame; `earlier` counts steps that did not fit
function Progress:fields()
  local first, bytes = #self.steps + 1, 0
  while first > 1 and bytes < FRAME_BYTES do
    first = first - 1
    local step = self.steps[first]
    bytes = bytes + FIELD_BYTES + #step.call + #step.text + #(step.output or "")
  end
  local steps = tables.map(table.move(self.steps, first, #self.steps, 1, {}), tables.merge)
  return { plan = self.plan, steps = steps, earlier = first > 1 and first - 1 or nil }
end

---@return boolean whether a call has not ended
function Progress:is_running()
  return next(self.open) ~= nil
end

return Progress
