-- The status line: the room, what its sandbox is and may reach, and the keys that matter now.
local settings = require("hh.ui.settings")
local tables = require("hh.util.tables")
local words = require("hh.ui.draw.words")

local NETWORKS = { none = "no network", allowlist = "allowlist", open = "open network" }
local STATES = { starting = "starting…", stopped = "no sandbox", error = "sandbox failed" }

---@param session hh.ui.Session
---@return hh.ui.Spans
local function sandbox(session)
  local frame, theme = session.status, session.theme
  if frame.state ~= "ready" then
    return {
      { " " .. (STATES[frame.state] or frame.state), frame.state == "error" and theme.bar_warn or theme.bar },
    }
  elseif frame.paused then
    return { { " sandbox paused · /sbx resume", theme.bar_warn } }
  end
  local bare = frame.isolation == "none"
  return {
    { (" %s · "):format(frame.backend), theme.bar },
    { bare and "no isolation" or frame.isolation or "", bare and theme.bar_warn or theme.bar },
    { " · ", theme.bar },
    { NETWORKS[frame.network] or "", frame.network == "open" and theme.bar_warn or theme.bar },
  }
end

---@param session hh.ui.Session
---@return { [1]: string, [2]: string }[] the most useful first
local function hints(session)
  if session.overlay then
    return session.overlay:hints()
  end
  if session.driving and session.passing then
    local way_out = settings.way_out(session.keys)
    return session.passing == "next" and { { "Next key", "to the shell" } }
      or { { way_out, "chat" }, { "F-keys", "to the shell" } }
  end
  local offer = { session.clipboard.offered and { session:key("take_copy"), "copy" } }
  local zoom = { session:key("zoom_" .. (session.zoom or "shell")), session.zoom and "unzoom" or "zoom" }
  local panic = session.owner and { session:key("panic"), "panic" } or nil
  local keys = session.driving and { { table.concat(settings.keys_for(session.keys.shell, "drive"), " or "), "chat" } }
    or { { session:key("help"), "help" }, { session:key("drive"), "drive" } }
  local tabs = session.tabs:shown() and { { session:key("next_terminal"), "tab" }, { session:key("overview"), "all" } }
  local tries = { not session.driving and session.tries:any() and { session:key("tries"), "tries" } or nil }
  return tables.join(keys, offer, tries, tabs or {}, { zoom, panic })
end

---As many keys as fit, each with its meaning.
---@param keys { [1]: string, [2]: string }[]
---@param key_style integer
---@param style integer
---@param width integer
---@return hh.ui.Spans
local function fitting(keys, key_style, style, width)
  local spans = {}
  for _, key in ipairs(keys) do
    local longer = tables.join(spans, { { " " .. key[1], key_style }, { (" %s "):format(key[2]), style } })
    if words.width(longer) > width then
      break
    end
    spans = longer
  end
  return spans
end

---@param session hh.ui.Session
return function(session)
  local canvas, theme = session.canvas, session.theme
  local rows, cols = canvas:size()
  local label = session.driving and { " DRIVING ", theme.bar_driving }
    or { (" %s "):format(words.cut(session.room.name, 16)), theme.bar_room }
  canvas:fill(rows, 1, 1, cols, theme.bar)
  local col = words.put(canvas, rows, 1, tables.join({ label }, session.overlay and {} or sandbox(session)), cols)
  local keys = fitting(hints(session), theme.bar_key, theme.bar, cols - col)
  words.put(canvas, rows, cols - words.width(keys) + 1, keys, cols)
end
