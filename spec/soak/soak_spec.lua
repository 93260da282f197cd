-- Ten minutes (or HH_SOAK_SECONDS) of a busy room: a real `hh host` with Podman, ssh and browser guests
-- who come and go, editors, terminals, floods, chat, tries, and one long conversation with Goose.
-- Between rounds the room is at rest, and must hold no more. Nor may it once its sandbox, and then the whole room,
-- has slept and woken a few times.
local Model = require("spec.support.model")
local Socket = require("spec.support.websocket")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local wait = require("spec.support.wait")

local SECONDS = tonumber(os.getenv("HH_SOAK_SECONDS")) or 600
local WARM_ROUNDS = 40 -- in which the chat, the 500 tasks that it remembers and the 100 that can be undone fill up
local LEAST_ROUNDS = 20 -- after those
local NAMES, STOPS, SLEEPS, ROUNDS_PER_TRY = 20, 4, 2, 4
local IDLE_SECONDS = 35 -- after which the gate has closed the spare connections of a Goose that has just started
local SLACK = { descriptors = 0, handles = 0, fibers = 0, heap = 64, rss = 4096 } -- memory in KiB
-- Each of a round's five guests with no key takes a uid for good, and the history lists old contents until its next sweep.
local ROUND_KIB = 1
local REQUEST_COPIES = 4 -- malloc keeps what the gate freed, and each request holds the whole conversation
local ROOM = [[return { name = %q, owner = "alice", web = "127.0.0.1:0",
  sandbox = { backend = "podman", image = "hh-base", persist = true },
  agents = { oracle = { host = %q, model = "m" }, sage = { provider = "rehearsal" },
    hand = { provider = "rehearsal", drive = true } } }]]
local SERVER = "exec python3 -u -m http.server --bind 127.0.0.1 8123"

local function describe_vitals(vitals)
  return ("heap %d KiB, RSS %d KiB, %d descriptors, %d handles, %d fibers"):format(
    vitals.heap,
    vitals.rss,
    vitals.descriptors,
    vitals.handles,
    vitals.fibers
  )
end

-- A sandbox keeps an account for each name, so the names come again.
local function named(role, round)
  return role .. round % NAMES
end

-- What happens in a round, all at once.
local ACTS = {
  function(door, _, round)
    local guest <close> = ssh.frames(door, named("talker", round))
    for line = 1, 150 do -- past the rate, so some are refused
      guest:send({ _chat = "say", text = ("line %03d of round %03d "):format(line, round):rep(20) })
    end
    guest:send("not a frame")
    guest:expect({ _chat = "notice", text = "That line was dropped" })
    guest.running.stdin:shutdown()
    assert.equal(0, (guest:wait()))
  end,

  function(_, owner) -- who has no rate, and so fills the history
    for line = 1, 150 do
      assert(owner:say("line " .. line))
    end
  end,

  function(door, owner, round) -- leaves by being killed
    local name = named("driver", round)
    local guest <close> = ssh.frames(door, name)
    guest:say("/who")
    assert(owner:grant(name))
    assert(owner:type(("clear; seq 300000; echo flood-$((%d))-over\n"):format(round)))
    assert(owner:expect(("flood%%-%d%%-over"):format(round), 120))
  end,

  function(door, owner, round)
    local guest <close> = ssh.screen(door, named("watcher", round))
    guest:see("alice")
    guest:resize(30, 100 + round % 20)
    guest:type("hello from the screen\r")
    -- In so busy a chat, the line may scroll away between two paints of the guest's own screen.
    assert(owner:wait("message", function(message)
      return message.text == "hello from the screen"
    end, 30))
  end,

  function(door, _, round) -- the browser's door, without a browser
    local port, token = door.web:match(":(%d+)/#(.*)")
    local guest <close> = assert(Socket.join(tonumber(port), { name = named("browser", round), token = token }))
    guest:send({ _sbx = "watch", term = "main" })
    guest:send({ _chat = "say", text = "hello from a page" })
    guest:expect({ _chat = "message", text = "hello from a page" })
  end,

  function(door, _, round) -- a page whose line drops, with an answer on its way each time
    local port, token = door.web:match(":(%d+)/#(.*)")
    local hello = { name = named("tab", round), token = token, page = true, tab = "t" }
    for attempt = 1, 4 do
      hello.attempt = attempt
      local page <close> = assert(Socket.join(tonumber(port), hello))
      hello.ticket = page.ticket
      assert.equal(attempt - 1, page:expect({ _room = "placed" }).heard)
      page:send({ _sbx = "watch", term = "main" })
      page:send({ _chat = "say", text = "/who", id = attempt, n = attempt })
      page:expect({ _room = "heard", to = attempt })
      if attempt == 4 then
        page:send({ _room = "leave" })
        page.stream:all(1 << 26)
      end
    end
  end,

  function(door, owner, round) -- an editor: a server that it starts, a tunnel to that, and an upload
    local name = named("editor", round)
    local screen <close> = ssh.frames(door, name)
    screen:say("/who")
    assert(owner:grant(name))
    local login = { name = name, password = screen:say("/files").token }
    local server <close> = ssh.spawn(door, login, { SERVER })
    assert.matches("^Serving", server.stdout:line(200))
    local tunnel = { name = name, password = login.password, options = { "-W", "localhost:8123" } }
    assert.matches("^HTTP/1.0 200", ssh.run(door, tunnel, {}, "GET / HTTP/1.0\r\n\r\n").stdout)
    local argv, env, host = ssh.command("scp", door, login)
    assert(process.output(tables.join(argv, { paths.shipped("README.md"), host .. ":/home/" .. name }), { env = env }))
  end,

  function(_, owner, round)
    for _ = 1, 10 do
      assert.equal("ok", owner:ask("sage", "how are you?").status)
    end
    for _ = 1, 2 do
      assert.equal("ok", owner:task("hand", "date +%N >now").status)
    end
    if round % ROUNDS_PER_TRY == 1 then
      local try = owner:try("hand", "echo " .. round .. " >tried")
      assert.equal("ok", try.status, try.text)
      assert(round % (2 * ROUNDS_PER_TRY) == 1 and owner:merge(try).merged or owner:drop(try))
    end
  end,

  function(_, owner, round)
    assert(owner:command(("/term new side seq %d"):format(5000 + round)))
    assert(owner:terminal("side"):expect(tostring(5000 + round)))
    assert(owner:command("/term close side"))
  end,

  function(door) -- hangs up before logging in
    local stream <close> = assert(net.connect("127.0.0.1", door.port))
    assert.matches("^SSH", stream:line(255))
  end,

  function(_, owner, round, model)
    model:script({
      { text = "Counting.", shell = "seq 20000 | tee count; echo " .. round .. " >>count" },
      "Counted " .. round,
    })
    local result = assert(owner:task("oracle", "count"))
    assert.same({ "ok", "Counted " .. round }, { result.status, result.text })
  end,
}

-- Opens the room in a process of its own. `sleep` closes it, and closing the result does so more quietly.
local function open(folder)
  local argv = { paths.program, "host", "--headless", "--json", "--listen", "127.0.0.1:0", folder .. "/room.lua" }
  local host = assert(process.spawn(argv, { env = { XDG_CONFIG_HOME = folder } }))
  local log = fiber.spawn(host.stderr.all, host.stderr, 1 << 26)
  local door = frame.decode((assert(host.stdout:line(4096))))
  local owner = assert(hh.connect(door.socket))
  wait("the sandbox and the agent", function()
    return owner.status.state == "ready" and owner:grant("oracle")
  end, 300)
  local function close()
    host:kill()
    local code = fiber.timeout(120, host.wait, host)
    owner:close()
    return code
  end
  local function sleep()
    assert.equal(0, close())
    assert.not_matches("stack traceback", log:join())
  end
  return setmetatable({ door = door, owner = owner, sleep = sleep }, {
    __close = function()
      fiber.shield(close)
      log:close()
      host:close()
    end,
  })
end

-- Waits until the guests have gone and the room holds no more than `most` did, and gives what it holds.
local function at_rest(owner, most, growth)
  return wait("the room to come to rest", function()
    local vitals = frame.decode((assert(owner:command("/vitals"))))
    for key, slack in pairs(most and SLACK or {}) do
      if vitals[key] > most[key] + slack + (growth[key] or 0) then
        local more = tables.filter(tables.keys(vitals.places), function(place)
          return vitals.places[place] > (most.places[place] or 0)
        end)
        local words = "%s, up from %s; more fibers wait at: %s"
        return nil, words:format(describe_vitals(vitals), describe_vitals(most), table.concat(more, " "))
      end
    end
    return #owner.members == 4 and vitals, frame.encode(tables.pluck(owner.members, "name"))
  end, 2 * IDLE_SECONDS)
end

-- What the room holds once all that lingers for up to so many seconds is over.
local function settled(owner, seconds)
  fiber.sleep(seconds)
  return at_rest(owner)
end

describe("a busy room", function()
  it("keeps its memory, descriptors, handles and fibers flat", function()
    engines.podman():close()
    local model <close>, name = Model.start(), "soak-" .. text.token(4)
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/room.lua", ROOM:format(name, model.host)))
    local plugins = assert(fs.mkdir(folder.path .. "/hh/plugins"))
    assert(fs.write(plugins .. "/vitals.lua", assert(fs.read(paths.shipped("spec/soak/vitals.lua")))))
    local _ <close> = fiber.defer(function()
      process.run({ paths.program, "rm", "--yes", name })
    end)
    local room <close> = open(folder.path)
    local owner, round, deadline, warm = room.owner, 0, fiber.now() + SECONDS, nil
    local function play(playing)
      round = round + 1
      fiber.map(ACTS, function(act)
        act(playing.door, playing.owner, round, model)
      end)
    end
    local function check(what, seat, most, rounds)
      local growth = { heap = rounds * ROUND_KIB, rss = #model.requests[1].raw / 1024 * REQUEST_COPIES }
      print(("round %d%s: %s"):format(round, what, describe_vitals(at_rest(seat, most, growth))))
    end

    repeat
      play(room)
      warm = round == WARM_ROUNDS and settled(owner, 10) or warm
      check("", owner, warm, round - WARM_ROUNDS)
    until fiber.now() > deadline and round >= WARM_ROUNDS + LEAST_ROUNDS

    local first
    for _ = 1, STOPS do
      assert(owner:command("/sbx stop") and owner:command("/sbx restore"))
      round = round + -round % ROUNDS_PER_TRY -- each gets a try, since a sandbox holds one more fiber from its first
      play(room)
      first = first or settled(owner, IDLE_SECONDS)
    end
    check(", in a woken sandbox", owner, first, STOPS)
    room.sleep()

    for _ = 1, SLEEPS do
      local woken <close> = open(folder.path)
      assert.matches("\n" .. round .. "\n$", assert(woken.owner.sandbox:read("count")))
      play(woken)
      check(", in a woken room", woken.owner, warm, round - WARM_ROUNDS)
      woken.sleep()
    end
    local left = assert(process.output({ "podman", "ps", "--all", "--format={{.Names}}", "--filter=name=" .. name }))
    assert.matches("^%S+\n$", left)
  end)
end)
