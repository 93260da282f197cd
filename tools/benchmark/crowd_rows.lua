-- The rows about a crowd that talks, arrives and moves about, beside the same room when idle or small.
local House = require("hh.house")
local Stage = require("tools.benchmark.stage")
local Viewer = require("tools.benchmark.viewer")
local config = require("hh.config.room")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local hh = require("hh")
local report = require("tools.benchmark.report")
local ssh = require("spec.support.ssh")
local uv = require("luv")

local CLASS, PATIENCE = 200, 120
local KEY_SECONDS, IDLE_KEYS = 0.02, 50
local LONG_MESSAGES, LONG_TEXT = 60, ("a line of a long log that someone has pasted. "):rep(675)
local TALKERS, TALK_SECONDS, PER_SECOND = 100, 4, 10
local SETTLE_SECONDS = 1.5 -- longer than anything is gathered for, once all is quiet

local rows = {}

local function numbers(count)
  local list = {}
  for index = 1, count do
    list[index] = index
  end
  return list
end

-- The typist's echoes, until `enough` says so.
local function echoes(stage, enough)
  local times = {}
  repeat
    times[#times + 1] = Viewer.race({ stage.viewers[1] }, "Z", "Z")[1]
    fiber.sleep(KEY_SECONDS)
  until enough(#times)
  return times
end

-- Gives the idle echo, and each echo from the start of `talk` until every screen shows its end.
local function beside_talk(stage, owner, count, talk)
  stage:clear()
  fiber.sleep(SETTLE_SECONDS)
  local idle = report.median(echoes(stage, function(keys)
    return keys == IDLE_KEYS
  end))
  local heard, last = 0, ("that was all at %d"):format(fiber.now() * 1000 // 1)
  local _ <close> = owner:on("message", function()
    heard = heard + 1
  end)
  local cpu = report.cpu_seconds(stage.pid)
  local talking = fiber.spawn(function()
    talk()
    assert(
      fiber.timeout(PATIENCE, owner.await, owner, function()
        return heard >= count
      end),
      "some messages were lost"
    )
    owner:say(last)
    stage:show(last)
  end)
  local times = echoes(stage, function()
    return talking.done
  end)
  talking:join()
  return {
    cpu = report.cpu_seconds(stage.pid) - cpu,
    idle = idle,
    median = report.median(times),
    worst = math.max(table.unpack(times)),
  }
end

function rows.talk()
  report.heading("Echo while a crowd talks", "idle")
  local stage <close> = Stage.hh("local", { chat = true })
  local owner <close> = hh.connect(stage.socket)
  stage:seat(60)
  local guest = CLASS
  local long = report.alternate(3, { stage }, function()
    guest = guest - 1 -- each has spent what a guest may say at once
    local paster <close> = ssh.spawn(stage, { name = "viewer" .. guest, identity = stage.identity }, { "frames" })
    assert(paster.stdout:line(1e6), "the guest did not get in")
    local _ <close> = fiber.spawn(function()
      repeat
      until not paster.stdout:read()
    end)
    return beside_talk(stage, owner, LONG_MESSAGES, function()
      for index = 1, LONG_MESSAGES do
        frames.send(paster.stdin, { _chat = "say", text = LONG_TEXT .. index })
      end
    end)
  end)
  report.compare("worst, 60 screens, 60 messages of 31 KB", report.seconds, long.worst, long.idle, { most = 50 })

  stage:seat(CLASS)
  local busy = beside_talk(stage, owner, TALKERS * TALK_SECONDS * PER_SECOND, function()
    local start = fiber.now()
    fiber.map(numbers(TALKERS), function(index)
      for line = 1, TALK_SECONDS * PER_SECOND do
        fiber.sleep(start + (line + index / TALKERS) / PER_SECOND - fiber.now())
        stage.viewers[index + 1]:type(("this is line %d of talker %d\r"):format(line, index))
      end
    end)
  end)
  report.compare("median, 200 screens, 100 people talking", report.seconds, busy.median, busy.idle, { most = 10 })
  report.compare("  the worst", report.seconds, busy.worst, busy.idle, { most = false })
  report.alone(("  hh's CPU time for %d s of that"):format(TALK_SECONDS), report.seconds(busy.cpu))
end

-- Members join by the control socket, all at once. Each counts its bytes, and keeps the last frame of each kind.
local function rush(stage, count)
  local scope = fiber.current()
  return fiber.map(numbers(count), function(index)
    local member = { bytes = 0, last = {}, stream = assert(control.connect(stage.socket, { name = "guest" .. index })) }
    scope:spawn(function()
      local stream <close> = member.stream
      local function next_line()
        return stream:line(1e7)
      end
      for line in next_line do
        member.bytes, member.last[line:match('"_%l+":"(%l+)"')] = member.bytes + #line + 1, line
      end
    end)
    return member
  end)
end

-- Waits until `check` likes each member's last frame of a kind, and all is quiet. Takes their mean of bytes.
local function settle(members, kind, check)
  local deadline, bytes = fiber.now() + PATIENCE, 0
  for _, member in ipairs(members) do
    while not (member.last[kind] and check(hh.json.decode(member.last[kind]))) do
      assert(fiber.now() < deadline, "a member never got the right " .. kind)
      fiber.sleep(0.1)
    end
  end
  fiber.sleep(SETTLE_SECONDS)
  for _, member in ipairs(members) do
    bytes, member.bytes = bytes + member.bytes / #members, 0
  end
  return bytes
end

local function in_a_new_room(measure)
  return function(count)
    local stage <close> = Stage.hh("local")
    return fiber
      .spawn(function()
        local members = rush(stage, count)
        local bytes = settle(members, "roster", function(roster)
          return #roster.members == count + 1
        end)
        return measure(stage, members, bytes)
      end)
      :join()
  end
end

function rows.storm()
  report.heading("Many join at once", "50")
  local many, few = report.alternate(
    1,
    { 500, 50 },
    in_a_new_room(function(_, _, bytes)
      return { bytes = bytes }
    end)
  )
  report.compare("bytes to each of 500", report.bytes, many.bytes, few.bytes, { most = 10 })

  local stage <close> = Stage.hh("local")
  assert(uv.kill(stage.pid, "sigstop")) -- until all have started, so that they do come at once
  local guests = fiber.map(numbers(CLASS), function(index)
    return ssh.spawn(stage, { name = "viewer" .. index, identity = stage.identity }, { "frames" })
  end)
  assert(uv.kill(stage.pid, "sigcont"))
  local admitted = 0
  for _, guest in ipairs(guests) do
    admitted = admitted + ((guest.stdout:line(1e6) or ""):find('"roster"') and 1 or 0)
  end
  for _, guest in ipairs(guests) do
    guest:close()
  end
  report.alone("of 200 ssh logins from one address, let in", admitted, "all", admitted == CLASS)
end

-- The CPU time for which the `terminal` hook is asked afresh about one member.
local function hook_seconds(count)
  local house = House.assemble(assert(config.from_table({ owner = "alice", capacity = count + 1 }, "/", "the bench")))
  local room <close>, terminals, calls = house.room, house.terminals, 2000
  for index = 1, count do
    assert(room:join({ name = "guest" .. index }, function() end))
  end
  local start = os.clock()
  for _ = 1, calls do
    terminals.access:forget()
    assert(not terminals.access:refusal(room.members.guest1, "view", terminals.main))
  end
  return { seconds = (os.clock() - start) / calls }
end

function rows.tabs()
  report.heading("200 members and the terminals", "20")
  local many, few = report.alternate(
    1,
    { CLASS, 20 },
    in_a_new_room(function(stage, members)
      local owner <close> = hh.connect(stage.socket)
      assert(owner:command("/term new other"))
      settle(members, "terminals", next)
      for _, member in ipairs(members) do
        frames.send(member.stream, { _sbx = "watch", term = "other" })
      end
      return {
        bytes = settle(members, "terminals", function(terminals)
          return #terminals.list[2].viewers >= #members
        end),
      }
    end)
  )
  report.compare("bytes to each, when all change tabs at once", report.bytes, many.bytes, few.bytes, { most = 10 })
  many, few = report.alternate(5, { CLASS, 20 }, hook_seconds)
  report.compare("a call of the terminal hook", report.seconds, many.seconds, few.seconds, { most = 2 })
end

return rows
