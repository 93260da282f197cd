-- /term and its frames, with real shells on the local backend.
local Viewer = require("spec.support.viewer")
local heard = require("spec.support.heard")
local hh = require("hh")
local loop = require("spec.support.loop")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local KEYS = { "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5" }

local function open(file)
  return hh.room(tables.merge({ owner = "alice", sandbox = { backend = "local" } }, file))
end

-- A frame client that keeps the latest frame of each kind.
local function page(room, name)
  local self = { frames = {} }
  self.client = assert(room.room:join({ name = name, auth = "password" }, function(frame)
    self[frame._sbx or frame._chat or "other"] = frame
    table.insert(self.frames, frame)
  end))
  function self.send(frame)
    self.client:send(frame)
  end
  function self.comes_to(fields)
    wait("the view", function()
      for key, value in pairs(fields) do
        if not pcall(assert.same, value, self.view and self.view[key] or false) then
          return false, require("hh.core.frame").encode(self.view or {})
        end
      end
      return true
    end)
  end
  return self
end

local function is_alive(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file ~= nil and not (file:read("a") or ") Z"):find("%) Z")
end

describe("/term", function()
  it("opens shells that work side by side, and closes one with all that it started", function()
    local room <close> = open()
    local bob = assert(room:join("bob"))
    assert.matches("You cannot open logs: you do not have drive", select(2, bob:command("/term new logs")))
    assert(room:grant("bob") and bob:command("/term new logs"))
    local logs = bob:terminal("logs")
    assert(room:type("echo in-main-$((1+1))") and logs:type("nohup sleep 600 >/dev/null 2>&1 & echo pid=$!.\n"))
    local pid = assert(logs:expect("pid=(%d+)%."))
    assert(room:type("\n") and room:expect("in%-main%-2"))
    assert.is_nil(room:screen():find("pid="))
    assert.matches("^main — shared.*\nlogs — shared; viewed by bob$", room:command("/term"))
    assert.is_true(is_alive(pid))
    assert(bob:command("/term close logs"))
    assert.is_false(is_alive(pid))
    assert.matches("no terminal logs", select(2, logs:screen()))
    assert.matches("no terminal logs", select(2, logs:type("x")))
  end)

  it("refuses what cannot be, and says why", function()
    local room <close> = open()
    for line, why in pairs({
      ["/term new main"] = "open already",
      ["/term new alice"] = "kept for something else",
      ["/term new close"] = "kept for something else",
      ["/term new a/b"] = "letters, digits",
      ["/term new big " .. ("x"):rep(4097)] = "Put it in a script",
      ["/term close main"] = "main stays open",
      ["/term close nope"] = "There is no terminal nope",
      ["/term mian"] = "Did you mean /term main",
      ["/term follow nobody"] = "no such person",
      ["/grant * own"] = "cannot keep people apart",
      ["/grant *"] = "/grant %* own",
    }) do
      assert.matches(why, select(2, room:command(line)))
    end
    for number = 2, 32 do
      assert(room.house.handle.terminals:open("t" .. number, { command = "true" }))
    end
    assert.matches("the limit is 32", select(2, room:command("/term new more")))
  end)

  it("starts sandbox.start at every launch, and a command again on Enter", function()
    local room <close> =
      open({ sandbox = { backend = "local", start = { web = "echo x >>runs; wc -l <runs; exit 3" } } })
    local web = room:terminal("web")
    assert(web:expect("^1\n.*It ended with code 3"))
    assert.matches("web — shared, ended with code 3", room:command("/term"))
    assert(web:type("\n") and web:expect("\n2\n"))
    assert(room:command("/sbx stop"))
    assert.is_nil(room:command("/term"):find("web"))
    assert(room:command("/sbx local"))
    assert(web:expect("^1\n"))
  end)

  it("keeps a key holder's own shell while they are away, and ends it with a revoke", function()
    local room <close> = open({ members = { kim = { keys = KEYS } } })
    local kim, bob = assert(room:join("kim", { auth = "key" })), assert(room:join("bob"))
    assert(room:grant("kim") and room:grant("bob") and kim:command("/term mine") and bob:command("/term mine"))
    assert(kim:terminal("kim"):type("sleep 600 & echo pid=$!.\n"))
    local pid = assert(bob:terminal("kim"):expect("pid=(%d+)%."))
    assert.equal("bob may not type in kim", select(2, bob:terminal("kim"):type("exit\n")))
    bob.send({ _sbx = "input", term = "kim", b64 = sys.base64("exit\r") })
    heard(bob, "that terminal is kim's own")
    assert.matches("kim's own", select(2, bob:command("/term close kim")))
    kim:close()
    bob:close()
    assert.is_nil(room:command("/term"):find("bob"))
    kim = assert(room:join("kim", { auth = "key" }))
    assert(kim:command("/term mine") and kim:terminal("kim"):expect("pid=" .. pid))
    assert(room:revoke("kim"))
    assert.is_false(is_alive(pid))
    assert.is_nil(room:command("/term"):find("kim's"))
  end)

  it("puts each action to the terminal hook", function()
    local function terminal(request, default)
      if request.terminal.name == "secret" and not request.actor.owner then
        return false, "it is private"
      elseif request.actor.name == "tutor" then
        return request.action == "type" or "ask"
      end
      return default(request)
    end
    local room <close> = open({ policy = { terminal = terminal } })
    local bob, tutor = page(room, "bob"), assert(room:join("tutor"))
    heard(room, 'it returned "ask", but')
    assert(room:command("/term new secret echo hush") and room:terminal("secret"):expect("hush"))
    room:on("ask", function(question)
      return question.text == "Let tutor open the terminal t, which runs true?"
    end)
    assert(tutor:command("/term new t true"))
    tutor.send({ _sbx = "input", b64 = sys.base64("echo $((6*7))\r") })
    assert(room:expect("42"))

    bob.send({ _sbx = "watch", term = "secret" })
    assert.equal("You cannot view secret: it is private.", bob.notice.text)
    bob.send({ _sbx = "peek", term = "secret" })
    assert.equal("", bob.screen.text)
    bob.send({ _sbx = "watch", follow = "alice" })
    assert(room:command("/term secret") and room:command("/term all"))
    bob.comes_to({ term = "main" })
    bob.send({ _sbx = "watch", overview = true })
    wait("the overview", function()
      return bob.overview
    end)
    assert.same(
      { "main", "t" },
      tables.map(bob.overview.tiles, function(tile)
        return tile.term
      end)
    )
  end)
end)

describe("the frames of terminals", function()
  it("leave a client of the released protocol with main alone", function()
    local room <close> = open()
    local bob = page(room, "bob")
    assert(room:type("echo one-$((0+1))\n") and room:expect("one%-1"))
    assert.same({}, { bob.terminals, bob.view })
    assert(room:command("/term new logs") and room:command("/term all logs"))
    wait("the list", function()
      return bob.terminals and bob.terminals.showing == "logs"
    end)
    assert.equal("main", bob.view.term)
  end)

  it("tell who views what, and where there is new output", function()
    local room <close> = open()
    local bob, carol = page(room, "bob"), page(room, "carol")
    assert(room:command("/term new logs"))
    bob.send({ _sbx = "watch", term = "logs" })
    carol.send({ _sbx = "watch", follow = "bob" })
    carol.comes_to({ term = "logs", following = "bob", by = "bob", may_type = false })
    assert(room:type("echo news\n"))
    bob.comes_to({ term = "logs", fresh = { "main" } })
    wait("the list", function()
      return bob.terminals.list[1].typist == "alice" and #bob.terminals.list[2].viewers == 2
    end)
    bob.send({ _sbx = "watch", term = "main" })
    carol.comes_to({ term = "main" })
    assert(room:grant("carol"))
    assert.is_true(carol.view.may_type)

    assert(room:command("/term all logs"))
    local late = page(room, "late")
    late.send({ _sbx = "watch" })
    assert.same({ "logs", "logs", "alice" }, { bob.view.term, late.view.term, late.view.by })
    assert(room:command("/term back"))
    assert.same({ "main", "main" }, { bob.view.term, late.view.term })
  end)

  it("keep two people's keys apart, and the size with whoever is in the middle of a line", function()
    local room <close> = open()
    local bob, carol, main = page(room, "bob"), page(room, "carol"), room.house.terminals.main
    assert(room:grant("bob") and room:grant("carol"))
    bob.send({ _sbx = "resize", rows = 20, cols = 90 })
    carol.send({ _sbx = "resize", rows = 30, cols = 70 })
    local function type(who, keys)
      who.send({ _sbx = "input", term = "main", b64 = sys.base64(keys) })
    end
    type(bob, "echo ca")
    type(carol, "tail")
    assert.matches("bob is in the middle of a line", carol.notice.text)
    assert.equal(90, main.cols)
    type(bob, "rt$((1+1))\r")
    type(carol, " -f /tmp/w\r") -- the rest of a line that began too early
    assert(room:expect("cart2\n.-[#$]"))
    assert.is_nil(room:screen():find("tmp/w"))
    type(carol, "echo mine$((1+2))")
    assert.equal(70, main.cols)
    carol.send({ _sbx = "watch" })
    bob.send({ _chat = "say", text = "/term take" })
    assert.equal("bob took the keyboard in main.", carol.notice.text)
    type(bob, "\r")
    assert(room:expect("mine3"))
  end)

  it("answer a frame that makes no sense", function()
    local room <close> = open()
    local bob = page(room, "bob")
    for _, kind in ipairs({ "input", "resize", "peek", "watch" }) do
      for _, name in ipairs({ "nope", 7, {}, true, false }) do
        bob.notice, bob.screen, bob.client.complained = nil, nil, {}
        bob.send({ _sbx = kind, term = name, b64 = "", rows = 9, cols = 9 })
        assert.matches("There is no terminal", kind == "peek" and bob.screen.problem or bob.notice.text)
      end
    end
    bob.send({ _sbx = "watch", follow = {} })
    assert.matches("no such person", bob.notice.text)
  end)
end)

describe("a terminal that nobody views", function()
  it("is never painted, and its viewers elsewhere hear of it once", function()
    local _ <close> = loop.watch()
    local room <close> = open()
    assert(room:command("/term new logs read go; seq 200001"))
    local bob <close> = Viewer.join(room.house, { name = "bob" })
    bob:see("logs"):see("workspace")
    local logs = room.house.terminals:get("logs")
    logs:type("\r")
    local before = bob.bytes
    wait("the flood to end", function()
      return logs.exit_code
    end)
    bob:see("logs ended")
    assert.is_true(bob.bytes - before < 1000)
    assert.is_false(bob:has("199999"))
  end)
end)
