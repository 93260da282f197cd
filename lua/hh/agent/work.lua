-- What a harness is given for one task, and the frames behind each of its functions.
local frame = require("hh.core.frame")
local new_place = require("hh.agent.place")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")

local CALL_BYTES = 768 * 1024 -- a frame has to hold it
local CALL_FIELDS = { "tool", "kind", "command", "folder", "paths", "arguments", "before", "after" }

---What a harness is given. A file in harness/ returns `{ run = function(work) … end }`.
---@class hh.Work: hh.Place
---@field text string the task as it was typed
---@field prompt string the same for a model, after a summary of earlier tasks if it does not remember them
---@field conversation? any what the harness's `open` gave
---@field report hh.Report
---@field model { calls: integer, problem?: string, no_tools?: boolean } what the gate saw of the latest model call
---@field type fun(bytes: string) into the shared shell
---@field peek fun(): { text: string, alternate: boolean, busy: boolean, root: boolean } the shared shell's screen
---@field confirm fun(question: string): boolean, string? asks the owner
---@field permit fun(call: hh.ToolCall): boolean, string?, boolean? may it run; why not; whether a person said so
---@field on_steer fun(handler: fun(words: string)) takes `/ai steer`; the handler must not wait

---@class hh.Harness
---@field run fun(work: hh.Work): "ok"|"advised"|"failed"|"max_turns"|"unusable", string "unusable" falls back to `simple`
---@field needs? hh.Program[] what must be installed in the sandbox
---@field asks? boolean it puts every call to `work.permit`. One that does not is refused where calls must be judged.
---@field open? fun(place: hh.Place): any, string?, string? starts a process that outlives tasks; or nil, a status and a text
---@field stale? fun(conversation: any): string? why what `open` gave cannot serve the next task

---@param call hh.ToolCall
---@return table
local function for_the_room(call)
  local sent = {}
  for _, field in ipairs(CALL_FIELDS) do
    sent[field] = call[field]
  end
  local encodable, encoded = pcall(frame.encode, sent)
  return encodable and #encoded <= CALL_BYTES and sent or { tool = call.tool, too_long = true }
end

---@param bridge hh.Bridge
---@param job hh.BridgeJob
---@param fields table the work's plain fields
---@return hh.Work
return function(bridge, job, fields)
  local id = job.frame.task
  -- The room kills all that a task started. But where a conversation is kept, it tells chat of what it finds.
  local outer = not fields.conversation and bridge.scope or nil
  local work = new_place(fields, function(request)
    return bridge:request(request)
  end, outer)
  return tables.merge(work, {
    text = job.frame.text,
    model = job.model,
    type = function(bytes)
      bridge.send({ _sbx = "input", b64 = sys.base64(bytes) })
    end,
    peek = function()
      return bridge:call({ _sbx = "peek" }, function(answer)
        return answer._sbx == "screen"
      end)
    end,
    confirm = function(question)
      local _ <close> = job.clock:stop()
      local answer = bridge:call({ _ai = "confirm", task = id, text = question }, function(answer)
        return answer._ai == "confirmed" and answer.task == id
      end)
      return answer.yes, answer.text
    end,
    permit = function(call)
      local _ <close> = job.clock:stop()
      local answer = bridge:request({ _lease = "permit", task = id, call = for_the_room(call) })
      return answer.yes, answer.text, answer.asked
    end,
    on_steer = function(handler)
      job.steer = handler
    end,
  })
end
