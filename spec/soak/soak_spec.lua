-- Ten minutes (or HH_SOAK_SECONDS) of a busy room: a real `hh host` with Podman, ssh and browser guests
-- who come and go, terminals, floods, chat, and one long conversation with Goose.
-- Between rounds the room is at rest, and must hold no more.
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
local text = require("hh.util.text")
local wait = require("spec.support.wait")

local SECONDS = tonumber(os.getenv("HH_SOAK_SECONDS")) or 600
local WARM_ROUNDS = 120 -- in which the history, the scrollback and the 100 tasks that can be undone fill up
local NAMES = 20
local SLACK = { descriptors = 0, handles = 0, fibers = 0, heap = 64, rss = 4096 } -- memory in KiB
local ACCOUNTS_KIB = 0.2 -- for each round: every stay of a guest with no key takes a uid for good
local REQUEST_COPIES = 4 -- malloc keeps what the gate freed, and each request holds the whole conversation
local ROOM = [[return { name = %q, owner = "alice", web = "127.0.0.1:0",
  sandbox = { backend = "podman", image = "hh-base" },
  agents = { oracle = { host = %q, model = "m" } } }]]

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

describe("a busy room", function()
  it("keeps its memory, descriptors, handles and fibers flat", function()
    engines.podman():close()
    local model <close>, name = Model.start(), "soak-" .. text.token(4)
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/room.lua", ROOM:format(name, model.host)))
    local plugins = assert(fs.mkdir(folder.path .. "/hh/plugins"))
    assert(fs.write(plugins .. "/vitals.lua", assert(fs.read(paths.shipped("spec/soak/vitals.lua")))))
    local host <close> = assert(process.spawn({
      paths.program,
      "host",
      "--headless",
      "--json",
      "--listen",
      "127.0.0.1:0",
      folder.path .. "/room.lua",
    }, { env = { XDG_CONFIG_HOME = folder.path } }))
    local log = fiber.spawn(host.stderr.all, host.stderr, 1 << 26)
    local _ <close> = fiber.defer(function()
      host:kill()
      fiber.timeout(60, host.wait, host)
      process.run({ paths.program, "rm", "--yes", name })
    end)
    local door = frame.decode((assert(host.stdout:line(4096))))
    local owner <close> = assert(hh.connect(name))
    wait("the sandbox and the agent", function()
      return owner.status.state == "ready" and owner:grant("oracle")
    end, 300)

    local round, deadline, warm, vitals = 0, fiber.now() + SECONDS, nil, nil
    repeat
      round = round + 1
      fiber.map(ACTS, function(act)
        act(door, owner, round, model)
      end)
      local growth = {
        heap = (round - WARM_ROUNDS) * ACCOUNTS_KIB,
        rss = #model.requests[1].raw / 1024 * REQUEST_COPIES,
      }
      wait("the room to come to rest", function()
        vitals = frame.decode((assert(owner:command("/vitals"))))
        for key, slack in pairs(warm and SLACK or {}) do
          if vitals[key] > warm[key] + slack + (growth[key] or 0) then
            return nil, ("%s, up from %s"):format(describe_vitals(vitals), describe_vitals(warm))
          end
        end
        return #owner.members == 2
      end)
      print(("round %d: %s"):format(round, describe_vitals(vitals)))
      warm = round == WARM_ROUNDS and vitals or warm
    until fiber.now() > deadline and round > WARM_ROUNDS

    host:kill()
    assert.equal(0, host:wait())
    assert.not_matches("stack traceback", log:join())
  end)
end)
