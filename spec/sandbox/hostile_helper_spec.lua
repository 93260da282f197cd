-- The link against a helper that floods, or sends seeded nonsense. It may cost the sandbox its link,
-- but it raises nothing on the host, holds a bounded amount there, and leaves no call waiting.
local Link = require("hh.sandbox.link")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local loop = require("spec.support.loop")
local process = require("hh.async.process")
local random = require("spec.support.random")
local wire = require("hh.sandbox.link.wire")

local pick = random.pick
local ACCEPTED, WINDOW = 0x80000001, 256 * 1024
local GARBAGE = ("\255"):rep(9)

local function number(kind, id, value)
  return frame.pack(kind, id, string.pack("<I4", value))
end

-- Some frames that mean nothing, during which the host acts on those before them.
local PAUSE = frame.pack(wire.DATA, 99, ("x"):rep(65536)):rep(8)

-- Runs `use` with a helper that answers the first request with these bytes, and reads no more.
local function against(bytes, use)
  local folder <close> = fs.scratch()
  assert(fs.write(folder.path .. "/1", number(wire.HELLO, 0, wire.VERSION)))
  assert(fs.write(folder.path .. "/2", bytes))
  local script = 'cat "$1/1"; head -c 1 >/dev/null; exec cat "$1/2"'
  local link = assert(Link.open({ "sh", "-c", script, "sh", folder.path }, fiber.current()))
  local _ <close> = fiber.defer(function()
    link:close()
  end)
  return use(link)
end

local function heap()
  collectgarbage()
  return collectgarbage("count") * 1024
end

describe("a hostile helper", function()
  it("cannot pile up tasks by closing each connection that it opens", function()
    local again = number(wire.ACCEPTED, ACCEPTED, 2) .. frame.pack(wire.CLOSE, ACCEPTED, "gone")
    against(number(wire.OPENED, 2, 1) .. PAUSE .. again:rep(5000), function(link)
      assert(link:listen(1, fiber.forever))
      assert.matches("no right to open", link:ended())
    end)
  end)

  it("cannot pile up answers by never reading them", function()
    local _ <close> = loop.watch()
    local script = "printf '\\1\\0\\0\\0\\0\\4\\0\\0\\0\\1\\0\\0\\0'; exec cat \"$1\""
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/1", number(wire.ACCEPTED, ACCEPTED, 7):rep(300000)))
    local link = assert(Link.open({ "sh", "-c", script, "sh", folder.path .. "/1" }, fiber.current()))
    assert.matches("stopped reading", link:ended())
    link:close()
  end)

  it("cannot have the host's data cut into crumbs", function()
    against(number(wire.OPENED, 2, 1) .. number(wire.CREDIT, 2, 1), function(link)
      link:connect(1)
      assert.matches("too little credit", link:ended())
    end)
  end)

  it("holds no more memory with frames of one byte than with large ones", function()
    against(number(wire.OPENED, 2, 1) .. frame.pack(wire.DATA, 2, "x"):rep(WINDOW) .. GARBAGE, function(link)
      local before, stream = heap(), assert(link:connect(1))
      link:ended()
      assert.is_true(heap() - before < 4 * WINDOW)
      local size = 0
      for chunk in stream.read, stream do
        size = size + #chunk
      end
      assert.equal(WINDOW, size)
    end)
  end)

  local IDS = { 2, 4, 6, 7, 8, ACCEPTED, ACCEPTED + 1, 0 }
  local function any_frame()
    local id, kind = pick(IDS), math.random(100)
    if kind <= 50 then
      return frame.pack(wire.DATA, id, pick({ "x", "line\n", random.bytes(20), ("y"):rep(65536) }))
    elseif kind <= 65 then
      return number(wire.ACCEPTED, ACCEPTED + math.random(0, 200), pick({ 2, 2, id }))
    elseif kind <= 85 then
      return number(pick({ wire.CREDIT, wire.OPENED, wire.EXITED }), id, pick({ 65536, 0xffffffff }))
    elseif kind <= 98 then
      return frame.pack(pick({ wire.END, wire.CLOSE }), id, random.bytes(math.random(0, 300)))
    end
    return pick({ random.bytes(9), frame.pack(math.random(0, 15), id, random.bytes(math.random(0, 7))) })
  end

  local CALLS = {
    function(link)
      local port, problem = link:listen(1, function(stream)
        stream:pipe(stream)
      end)
      return port, not port and problem or nil
    end,
    function(link)
      local stream <close>, problem = link:connect(1)
      return stream and stream:write(("z"):rep(5 * WINDOW)), problem
    end,
    function(link)
      local running, problem = link:spawn({ argv = { "x" }, env = {}, cwd = "/" })
      return running and process.collect(running, { stdin = "input" }), problem
    end,
    function(link)
      local running <close>, problem = link:spawn({ argv = { "x" }, env = {}, cwd = "/", rows = 5, cols = 9 })
      return running and running:wait(), problem
    end,
  }

  random.it("ends every call, with words that are safe to show, whatever it sends", function()
    for _ = 1, 20 do
      local frames = {}
      for id = 2, 8, 2 do
        frames[#frames + 1] = math.random(4) > 1 and number(wire.OPENED, id, 1) or nil
      end
      for _ = 1, math.random(80) do
        frames[#frames + 1] = any_frame()
      end
      against(table.concat(frames), function(link)
        local problems = assert(fiber.timeout(20, fiber.map, CALLS, function(call)
          return select(2, call(link)) or ""
        end))
        local words = table.concat(problems) .. link:ended()
        assert.is_true(utf8.len(words) and not words:find("%c") and #words < 2000, words)
        assert.is_true(next(link.channels) == nil and #link.turns <= 1)
      end)
    end
  end)
end)
