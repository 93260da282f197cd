-- Keeps a seat's copy of the room's state up to date from frames, and turns its changes into events.
local tables = require("hh.util.tables")
local transcript = require("hh.room.transcript")

local CHAT_REMEMBERED = 1000
-- Where a frame's kind is not the name of its event.
local RENAMED = { status = "sandbox", event = "step", data = "screen", screen = "peeked" }
local HOLDERS = { drive = "drivers", sudo = "sudoers", own = "own" } -- each right's field in an ACL

---The items of `list` that `others` lacks.
---@generic T: string|{ name: string }
---@param list T[]?
---@param others T[]?
---@return T[]
local function difference(list, others)
  local present = {}
  for _, item in ipairs(others or {}) do
    present[tables.at(item, "name") or item] = true
  end
  return tables.filter(list or {}, function(item)
    return not present[tables.at(item, "name") or item]
  end)
end

---Keeps an ACL, and turns its difference from the last one into events.
---@param seat hh.Seat
---@param acl table
local function update_acl(seat, acl)
  local before = seat.acl or acl
  seat.acl = acl
  for right, holders in pairs(HOLDERS) do
    for _, name in ipairs(difference(before[holders], acl[holders])) do
      seat.events:emit("revoke", { target = name, right = right })
    end
    for _, name in ipairs(difference(acl[holders], before[holders])) do
      seat.events:emit("grant", { target = name, right = right })
    end
  end
end

---Keeps a roster, and turns its difference from the last one into events.
---@param seat hh.Seat
---@param members { name: string, kind: string }[]
local function update_members(seat, members)
  local before = seat.members or members
  seat.members = members
  for _, member in ipairs(difference(before, members)) do
    seat.events:emit("leave", member)
  end
  for _, member in ipairs(difference(members, before)) do
    seat.events:emit("join", member)
  end
end

---@param seat hh.Seat
---@param frame table
---@return string event that the frame itself is
return function(seat, frame)
  local kind = frame._chat or frame._room or frame._sbx or frame._perm or frame._ai
  if kind == "message" or kind == "notice" then
    transcript.add(seat.chat, frame, CHAT_REMEMBERED)
  elseif kind == "status" then
    if seat.status and seat.status.state == frame.state then
      kind = "layout" -- no "sandbox" event for a mere change of size
    end
    seat.status = frame
  elseif kind == "view" then
    seat.view = frame
  elseif kind == "acl" then
    update_acl(seat, frame)
  elseif kind == "roster" then
    update_members(seat, frame.members)
  elseif kind == "welcome" then
    seat.name = frame.name
  elseif kind == "bye" then
    seat.farewell = seat.farewell or frame.text
  end
  return RENAMED[kind] or kind or "unknown"
end
