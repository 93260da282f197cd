-- The rows about the shared terminal, beside tmux behind sshd.
local Pty = require("hh.async.pty")
local Stage = require("tools.benchmark.stage")
local Viewer = require("tools.benchmark.viewer")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local invites = require("hh.doors.ssh.invite")
local log = require("tools.benchmark.log")
local net = require("hh.async.net")
local report = require("tools.benchmark.report")
local text = require("hh.util.text")

local AUDIENCES = { 1, 8, 32 }
local FLOOD_TARGETS = { [1] = 2.5, [8] = 8, [32] = 20 }
local KEYS, KEY_SECONDS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", 0.04
local SETTLE_SECONDS = 0.3
local LINK_RATE, LINK_PACKET = 50e3, 1000
local INTERRUPTED = {
  { name = "during yes", command = "yes", shows = "y\ny\ny\n", target = 1 },
  -- `yes` leaves the screen the same, so hh has nothing to send. This fills the link for both.
  { name = "during an endless log", command = "while cat log; do :; done", shows = "INFO", target = false },
}
local IDLE_SECONDS = 10

local rows = {}

-- Types a line at a fast typist's pace.
local function echo(stage)
  local own, last = {}, {}
  stage:clear()
  for key in KEYS:gmatch(".") do
    fiber.sleep(KEY_SECONDS)
    local times = Viewer.race(stage.viewers, key, key)
    own[#own + 1], last[#last + 1] = times[1], math.max(table.unpack(times))
  end
  stage:show(Stage.PROMPT .. " " .. KEYS .. "\n")
  return { own = report.median(own), last = report.median(last) }
end

local function flood(stage)
  stage:clear()
  fiber.sleep(SETTLE_SECONDS)
  for _, viewer in ipairs(stage.viewers) do
    viewer.bytes = 0
  end
  local cpu = os.clock()
  local seconds = math.max(table.unpack(Viewer.race(stage.viewers, "cat log\r", Stage.SIGN)))
  local sample = { seconds = seconds, bytes = 0, cpu = (os.clock() - cpu) / seconds }
  stage:show(log.tail(stage.rows - 1) .. "\n" .. Stage.PROMPT .. "\n")
  for _, viewer in ipairs(stage.viewers) do
    sample.bytes = sample.bytes + viewer.bytes / #stage.viewers
  end
  stage:check_scrollback()
  return sample
end

-- Calls `show` with the figures of the local backend, of Podman and of tmux, for each audience.
local function beside_tmux(rounds, sample, show)
  local here <close> = Stage.hh("local")
  local podman <close> = Stage.hh("podman")
  local tmux <close> = Stage.tmux()
  local stages = { here, podman, tmux }
  for _, count in ipairs(AUDIENCES) do
    for _, stage in ipairs(stages) do
      stage:seat(count)
    end
    show(count, report.alternate(rounds, stages, sample))
  end
end

-- A second driver floods a terminal of their own, and watches it.
function rows.beside()
  report.heading("Echo during a flood in another terminal", "idle")
  for _, backend in ipairs({ "local", "podman" }) do
    local stage <close> = Stage.hh(backend)
    stage:seat(1)
    local other = stage.connect(2, stage.invite)
    other:type("/term new other\r")
    other:see("DRIVING")
    local flooded, idle = report.alternate(3, { true, false }, function(floods)
      if not floods then
        return echo(stage)
      end
      other:type("while cat log; do :; done\r")
      other:see("INFO")
      local before = other.bytes
      local sample = echo(stage)
      assert(other.bytes > before + 10000, "the flood stood still")
      other:type("\3")
      fiber.sleep(SETTLE_SECONDS)
      other:type("clear; echo over-$((1+1))\r")
      other:see("over-2")
      return sample
    end)
    report.compare(backend, report.seconds, flooded.own, idle.own, { most = 2 })
  end
end

function rows.echo()
  report.heading("Keystroke echo", "tmux")
  beside_tmux(4, echo, function(count, here, podman, tmux)
    local alone = count == 1
    report.compare(text.count(count, "viewer"), report.seconds, here.own, tmux.own, { most = alone and 0.9 or 0.8 })
    report.compare("  in Podman", report.seconds, podman.own, tmux.own, { most = alone and 1.1 })
    if not alone then
      report.compare(
        "  until the last viewer has it",
        report.seconds,
        here.last,
        tmux.last,
        { most = count == 32 and 1 }
      )
    end
  end)
  report.heading("The same, beside a shell that is not shared", "sshd")
  local here <close> = Stage.hh("local")
  local sshd <close> = Stage.sshd()
  here:seat(1)
  sshd:seat(1)
  local ours, theirs = report.alternate(3, { here, sshd }, echo)
  report.compare("1 viewer", report.seconds, ours.own, theirs.own, { most = false })
end

-- The least that the log can take on any terminal: the kernel's pty, and a reader that only counts.
local function bare_flood(path)
  local size = 0
  local seconds = report.time(function()
    local pty <close> = assert(Pty.spawn({ "cat", path }, { rows = 40, cols = 120 }))
    for chunk in pty.stream.read, pty.stream do
      size = size + #chunk
    end
  end)
  assert(size == #log.text + #log.lines, "the pty lost bytes")
  return { seconds = seconds }
end

function rows.flood()
  report.heading("A 20 MB log, until all show its end", "tmux")
  beside_tmux(3, flood, function(count, here, podman, tmux)
    local target = { times = FLOOD_TARGETS[count] }
    report.compare(text.count(count, "viewer"), report.seconds, here.seconds, tmux.seconds, target)
    report.compare("  in Podman", report.seconds, podman.seconds, tmux.seconds, { times = false })
    report.compare("  bytes to each viewer", report.bytes, here.bytes, tmux.bytes, { most = 0.05 })
    report.compare("  of a core, taken by measuring", report.percent, here.cpu, tmux.cpu, { most = false })
  end)
  report.heading("The same, beside a pty that nobody views", "pty")
  local here <close> = Stage.hh("local")
  local folder <close> = fs.scratch()
  assert(fs.write(folder.path .. "/log", log.text))
  here:seat(1)
  local ours, bare = report.alternate(5, { here, folder.path .. "/log" }, function(side)
    return side == here and flood(here) or bare_flood(side)
  end)
  report.compare("1 viewer", report.seconds, ours.seconds, bare.seconds, { most = false })
end

function rows.crowd()
  report.heading("The same log, to a crowd", "1 viewer")
  for _, backend in ipairs({ "local", "podman" }) do
    local many <close> = Stage.hh(backend)
    local one <close> = Stage.hh(backend)
    many:seat(200)
    one:seat(1)
    local crowd, alone = report.alternate(3, { many, one }, flood)
    local work, target = backend == "local" and "200 viewers" or "  in Podman", backend == "local" and 2
    report.compare(work, report.seconds, crowd.seconds, alone.seconds, { most = target })
  end
end

-- An invite that leads to the same server, through a relay that passes its bytes on at LINK_RATE.
local function slow_link(invite)
  local place = assert(invites.parse(invite))
  local port = place.port
  local relay = assert(net.listen("127.0.0.1", 0, function(client)
    local server <close> = assert(net.connect("127.0.0.1", port))
    local _ <close> = fiber.spawn(client.pipe, client, server)
    repeat
      local packet = server:some(LINK_PACKET)
      fiber.sleep(#(packet or "") / LINK_RATE)
    until not (packet and client:write(packet))
  end))
  place.port = relay.port
  return invites.format(place)
end

function rows.interrupt()
  report.heading("Ctrl-C to the prompt, on a 50 KB/s link", "tmux")
  local here <close> = Stage.hh("local")
  local podman <close> = Stage.hh("podman")
  local tmux <close> = Stage.tmux()
  local stages = { here, podman, tmux }
  for _, stage in ipairs(stages) do
    stage:seat(1, slow_link(stage.invite))
  end
  for _, work in ipairs(INTERRUPTED) do
    local ours, boxed, theirs = report.alternate(1, stages, function(stage)
      stage:clear()
      stage.viewers[1]:type(work.command .. "\r")
      stage.viewers[1]:see(work.shows)
      fiber.sleep(1)
      local seconds = Viewer.race(stage.viewers, "\3", Stage.SIGN)[1]
      stage:show(Stage.PROMPT .. "\n")
      return { seconds = seconds }
    end)
    report.compare(work.name, report.seconds, ours.seconds, theirs.seconds, { most = work.target })
    report.compare("  in Podman", report.seconds, boxed.seconds, theirs.seconds, { most = false })
  end
end

local function status(pid, field)
  return tonumber(assert(fs.read(("/proc/%d/status"):format(pid))):match("\n" .. field .. ":%s*(%d+)"))
end

local function wake_ups(stage)
  fiber.sleep(1)
  local before = status(stage.pid, "voluntary_ctxt_switches")
  fiber.sleep(IDLE_SECONDS)
  return status(stage.pid, "voluntary_ctxt_switches") - before
end

function rows.rest()
  report.heading("hh's process, with 32 viewers", "")
  for _, backend in ipairs({ "local", "podman" }) do
    local stage <close> = Stage.hh(backend)
    local alone = wake_ups(stage)
    stage:seat(32)
    for _ = 1, 3 do
      flood(stage)
    end
    local each, peak = wake_ups(stage) / 32, status(stage.pid, "VmHWM") * 1024
    local idle = ("wake-ups in %d idle seconds, %s, "):format(IDLE_SECONDS, backend)
    report.alone(("peak memory after three floods, %s"):format(backend), report.bytes(peak), "< 30 MB", peak < 30e6)
    report.alone(idle .. "no guest", alone, "none", alone == 0)
    report.alone(idle .. "per guest", ("%.1f"):format(each), "<= 4", each <= 4) -- two pings at most, and their answers
  end
end

return rows
