-- /desktop: the sandbox's desktop, as RFB over a WebSocket. /desktop/clipboard: its clipboard, which
-- crosses only when a driver asks, with GET or PUT.
local Filter = require("hh.doors.web.rfb")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local text = require("hh.util.text")
local websocket = require("hh.http.websocket")

local VIEWERS, VIEWERS_EACH = 128, 4 -- a use of the clipboard counts as one
local CLIPBOARD_BYTES = 1024 * 1024

local viewers = counts.new() -- by member, and by house

---@param house hh.House
---@param member hh.Member
---@param action "view"|"type"
---@return boolean
local function may(house, member, action)
  local access = house.terminals.access
  return (action == "view" or member:has("drive")) and not access:refusal(member, action, access.DESKTOP)
end

---Carries RFB both ways, until either side ends or the member may no longer watch.
---@param house hh.House
---@param member hh.Member
---@param viewer hh.Stream
---@param server hh.Stream
local function carry(house, member, viewer, server)
  local events, keymap = house.room.events, house.desktop.keymap
  local filter = Filter.new(function()
    return may(house, member, "type")
  end, function(keysym)
    return keymap:reserve(keysym)
  end)
  local _ <close> = events:on("revoke", function()
    if not may(house, member, "type") then
      server:send(filter:release())
    end
  end)
  fiber.race(function()
    local give_way = fiber.sharing()
    for chunk in viewer.read, viewer do
      local passed, problem = filter:feed(chunk)
      while filter.is_waiting and server:write(passed) do
        keymap:clear()
        passed, problem = filter:feed("")
      end
      if not server:write(passed) or problem then
        return
      end
      give_way()
    end
  end, function()
    for chunk in server.read, server do
      if not (may(house, member, "view") and viewer:write(chunk)) then
        return
      end
    end
  end, function()
    events:wait("leave", function(left)
      return left.name == member.name
    end)
  end)
end

---@param visit hh.Visit
---@param member hh.Member
---@return integer? status nil once it has been shown
---@return string? words
local function show(visit, member)
  local house = visit.house
  if not may(house, member, "view") then
    return 403, "The room's policy does not let you see the desktop."
  end
  local server <close>, problem = house.desktop:connect()
  if not server then
    return 503, ("The desktop cannot be shown: %s."):format(problem)
  end
  local options = { protocol = "hh", ping_seconds = visit.door.limits.ping_seconds }
  local viewer <close> = websocket.accept(visit.socket, visit.request, options)
  if viewer then
    carry(house, member, viewer, server.stream)
  end
end

---@param visit hh.Visit
---@param member hh.Member
---@return integer status
---@return string words
local function clipboard(visit, member)
  local content, problem, status
  if visit.request.method == "PUT" then
    local seconds = visit.door.limits.request_seconds
    content, problem, status = fiber.timeout(seconds, http.read_body, visit.socket, visit.request, CLIPBOARD_BYTES)
    if not content then
      return math.tointeger(status) or 408, ("It was not sent: %s."):format(problem)
    end
  end
  if not may(visit.house, member, "type") then
    return 403, "Only drivers use the desktop's clipboard."
  end
  local result, cause = visit.house.desktop:clipboard(content, CLIPBOARD_BYTES)
  if not result or content and result.code ~= 0 then
    return 503, ("The desktop's clipboard cannot be reached: %s."):format(cause or "xclip failed")
  elseif result.truncated then
    return 413, ("The desktop's clipboard holds more than %s."):format(text.size(CLIPBOARD_BYTES))
  end
  return 200, result.stdout
end

local PARTS = { ["/desktop"] = show, ["/desktop/clipboard"] = clipboard }

---@type hh.WebRoute
return function(visit)
  local member, house, part = visit.member(), visit.house, PARTS[visit.path]
  if not part then
    return 404, "There is no such page. The room is at /."
  elseif not member then
    return 401, "Join the room first."
  elseif viewers[house] >= VIEWERS or viewers[member] >= VIEWERS_EACH then
    return 429, ("The desktop takes %d viewers, and %d for each member."):format(VIEWERS, VIEWERS_EACH)
  end
  visit.mark_member()
  local _ <close> = counts.hold(viewers, house, member)
  return part(visit, member)
end
