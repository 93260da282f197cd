-- Who may view which terminal, and type into it. Every keystroke, from any door, is judged here.
-- The policy's `terminal` hook decides. Its answer is kept for a second, or until a right changes.
local Member = require("hh.room.member")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local KEPT_SECONDS = 1

---@alias hh.TerminalAction "open"|"view"|"type"|"close"|"exec"

---@class hh.Access
---@field private room hh.Room
---@field package kept table<hh.Member, { expires: number, hooks: table, view: table, type: table }>
local Access = {}
Access.__index = Access

-- To the hook, the desktop is a shared terminal of this name.
Access.DESKTOP = { id = "desktop", name = "desktop" } ---@type table

---What the `terminal` hook also gets.
---@param action hh.TerminalAction
---@param terminal table a terminal, its facts, or the plan for one
---@return table
function Access.request(action, terminal)
  return { action = action, terminal = tables.pick(terminal, { "name", "owner", "command", "showing" }) }
end

---@param room hh.Room
---@return hh.Access
function Access.new(room)
  local self = setmetatable({ room = room, kept = setmetatable({}, { __mode = "k" }) }, Access)
  for _, event in ipairs({ "grant", "revoke" }) do
    room.events:on(event, function(change)
      self.kept[room.members[change.target] or false] = nil
    end)
  end
  return self
end

---Has the hook asked afresh, for everyone.
function Access:forget()
  self.kept = setmetatable({}, { __mode = "k" })
end

---@param member hh.Member
---@return fun(now: number): boolean is_valid whether the hook's answers for them still hold
function Access:validity(member)
  local kept, policy = self.kept[member], self.room.policy
  return function(now)
    return self.kept[member] == kept and now <= kept.expires and kept.hooks == policy.hooks
  end
end

---@param member hh.Member
---@param action "view"|"type"
---@param terminal hh.Terminal
---@return string? reason why not
function Access:refusal(member, action, terminal)
  local room, kept = self.room, self.kept[member]
  if room.members[member.name] ~= member then
    return "you have left the room"
  elseif action == "type" and member.watch_only then
    return Member.WATCH_ONLY:format("you")
  elseif action == "type" and terminal.account == "root" and not member:has("sudo") then
    return "a root shell is open, and only sudoers type in it"
  elseif not kept or kept.expires < fiber.now() or kept.hooks ~= room.policy.hooks then
    kept = { expires = fiber.now() + KEPT_SECONDS, hooks = room.policy.hooks, view = {}, type = {} }
    self.kept[member] = kept
  end
  local answers = kept[action]
  if answers[terminal.id] == nil then
    answers[terminal.id] = room:consult("terminal", member, Access.request(action, terminal)).reason or false
  end
  return answers[terminal.id] or nil
end

return Access
