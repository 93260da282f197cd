-- The room's events that users may rely on. Any other is between hh's own parts.

---@class hh.MessageEvent
---@field from string
---@field text string
---@field ts number seconds since 1970
---@field continues? true a further piece of this agent's prose

---@class hh.NoticeEvent
---@field level hh.Level
---@field text string

---@class hh.MemberEvent
---@field name string
---@field kind "human"|"agent"
---@field quiet? true on joining: they have come only to run a command over ssh

---@class hh.RightEvent
---@field target string
---@field right hh.Right
---@field by? string
---@field spent? boolean a grant for one task has been used up

---@class hh.SandboxEvent
---@field state "starting"|"ready"|"stopped"|"error"
---@field backend string
---@field name string

---@class hh.StepEvent
---@field name string the agent
---@field task integer
---@field kind string
---@field text? string

---@class hh.DoneEvent
---@field name string the agent
---@field task integer
---@field status hh.TaskStatus
---@field tokens integer
---@field cost? number in dollars, if the model has a price
---@field seconds number
---@field text string
---@field files string[] the paths that it changed
---@field try? true it ran in a fork
---@field fork? integer the number of that try
---@field check? { code: integer, output: string } what `sandbox.check` said there

---@class hh.TaskEvent
---@field name string the agent
---@field task integer
---@field from string
---@field text string
---@field kind "task"|"question"

---@class hh.EgressEvent
---@field host string
---@field port integer
---@field allowed boolean
---@field reason? string
---@field api? string for a request to one of `sandbox.apis`
---@field method? string likewise
---@field path? string likewise

---@class hh.SnapshotEvent
---@field action "save"|"load"|"forget"
---@field label string
---@field backend string
---@field by? string

---@class hh.QuestionEvent
---@field id integer
---@field text string
---@field hook? string the one that asked
---@field asker? string the member whose request it is
---@field approvals integer how many people must say yes

---@class hh.AnsweredEvent
---@field id integer
---@field text string
---@field hook? string
---@field asker? string
---@field yes boolean
---@field by? string who answered last; absent if time ran out, or it was withdrawn
---@field choice? string
---@field approvers string[] all who said yes

---@alias hh.TaskStatus "ok"|"advised"|"failed"|"cancelled"|"max_turns"

---A room file's `on`.
---@class hh.Handlers
---@field message? fun(event: hh.MessageEvent, room: hh.RoomHandle)
---@field notice? fun(event: hh.NoticeEvent, room: hh.RoomHandle)
---@field join? fun(event: hh.MemberEvent, room: hh.RoomHandle)
---@field leave? fun(event: hh.MemberEvent, room: hh.RoomHandle)
---@field grant? fun(event: hh.RightEvent, room: hh.RoomHandle)
---@field revoke? fun(event: hh.RightEvent, room: hh.RoomHandle)
---@field sandbox? fun(event: hh.SandboxEvent, room: hh.RoomHandle)
---@field step? fun(event: hh.StepEvent, room: hh.RoomHandle)
---@field done? fun(event: hh.DoneEvent, room: hh.RoomHandle)
---@field task? fun(event: hh.TaskEvent, room: hh.RoomHandle)
---@field egress? fun(event: hh.EgressEvent, room: hh.RoomHandle)
---@field snapshot? fun(event: hh.SnapshotEvent, room: hh.RoomHandle)
---@field ask? fun(event: hh.QuestionEvent, room: hh.RoomHandle)
---@field answered? fun(event: hh.AnsweredEvent, room: hh.RoomHandle)
---@field decision? fun(event: hh.Decision, room: hh.RoomHandle)

local tables = require("hh.util.tables")
local text = require("hh.util.text")

local events = {}

-- Any member could see these, so scripts get them too.
events.SHARED = { "message", "notice", "join", "leave", "grant", "revoke", "sandbox", "step", "done" }
events.FOR_PLUGINS = tables.join(
  events.SHARED,
  { "task", "egress", "snapshot", "decision", "ask", "answered", "connect", "panic" },
  { "policy", "tool", "allowlist", "script", "error", "terminal" }
)

---Raises, at the caller's caller, for a handler that could never be called.
---@param name any
---@param known string[]
function events.check(name, known)
  if not tables.find(known, name) then
    error(("there is no event %q; the nearest is %q"):format(tostring(name), text.nearest(tostring(name), known)), 3)
  end
end

return events
