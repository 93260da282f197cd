-- Opening a room whose journal is long, beside one whose journal is short. With no sandbox, little else takes time.
local House = require("hh.house")
local Project = require("spec.support.project")
local config = require("hh.config.room")
local frame = require("hh.core.frame")
local hh = require("hh")
local report = require("tools.benchmark.report")

local SAID = "A line of about the length that people type, or that a command prints. "

---Writes a room file, and a journal of so many entries: nine in ten are chat, and the rest are tasks.
local function room_with(project, entries)
  local file = project:write(entries .. ".lua", ('return { name = "r%d", listen = "127.0.0.1:0" }'):format(entries))
  local house <close> = assert(House.open(assert(config.load(file)), { hosted = true }))
  for count = 1, entries do
    if count % 10 == 0 then
      local id = house.agents.list:add({ name = "oracle", from = "alice", kind = "task", text = SAID })
      house.agents.list:finish({ task = id, status = "ok", files = {}, tokens = 1000, seconds = 1 })
    elseif count % 10 > 1 then
      house.room:say("alice", SAID .. count)
    end
  end
  return file
end

local function journal()
  report.heading("A room with 100,000 journal entries", "1,000")
  local project <close> = Project.new()
  local function open(file)
    local seconds, opened = report.time(function()
      local host = project:start({ "host", "--headless", "--json", file })
      return { host = host, seat = hh.connect(frame.decode(host.stdout:line(4096)).socket) }
    end)
    local host <close>, seat = opened.host, opened.seat
    assert(#seat.chat > 400, "the chat did not come back")
    seat:close()
    host:kill("sigterm")
    host:wait()
    return { open = seconds }
  end
  local long, short = report.alternate(15, { room_with(project, 100000), room_with(project, 1000) }, open)
  report.compare("hh host, until a member has the chat", report.seconds, long.open, short.open, { most = 1.5 })
end

return { journal = journal }
