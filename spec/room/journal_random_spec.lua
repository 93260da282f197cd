-- A journal that is cut off at any moment, and one whose files are damaged.
local House = require("hh.house")
local Journal = require("hh.room.journal")
local Model = require("spec.support.model")
local bounds = require("spec.support.bounds")
local config = require("hh.config.room")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local random = require("spec.support.random")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

local KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA=="

local function files_in(folder)
  local found = {}
  for _, name in ipairs(fs.list(folder)) do
    found[name] = fs.read(folder .. "/" .. name)
  end
  return found
end

-- Changes a byte, as a bad disk does, or a few names or values, as a careless edit does.
local function damage(bytes)
  local at, kind = math.random(#bytes), math.random(3)
  if kind == 1 then
    return bytes:sub(1, at - 1) .. random.bytes(math.random(0, 1)) .. bytes:sub(at + 1)
  end
  local pattern = kind == 2 and '"%l+":' or random.pick({ ':"[^"]*"', ":%d+", ":%b[]" })
  return (
    bytes:gsub(pattern, function()
      return math.random(20) == 1 and (kind == 2 and '"x":' or random.pick({ ":7", ':"x"', ":[7]", ":0.5", ":true" }))
        or nil
    end)
  )
end

describe("a journal", function()
  random.it(
    "gives back all that it was given, over many files and openings, wherever a new file was cut off",
    function()
      local _ <close> = bounds.lowered("hh.room.journal.files", "FILE_BYTES", 256 * 1024, 600)
      local folder <close> = fs.scratch()
      local kept, said = {}, {}
      for opening = 1, 20 do
        local journal = Journal.new({ recent = { add = type }, events = { on = type } })
        assert(journal:open(folder.path, function(value)
          return value
        end))
        assert.same({ opening, kept }, { journal.opening, journal:kept("section") })
        assert.same(said, tables.pluck(journal.chat.entries, "text"))
        local summary = fs.read(folder.path .. "/state.json")
        for _ = 1, math.random(0, 20) do
          local key, words = tostring(math.random(5)), random.bytes(math.random(40), 0, 127) .. "é"
          kept[key] = ({ words, math.random(1 << 50), false, { words, { a = 0.5 } } })[math.random(5)]
          journal:keep("section", key, kept[key])
          journal:add({ event = "message", from = "bob", text = words })
          tables.keep(said, words, 500)
        end
        journal:close()
        local cut, names = math.random(5), fs.list(folder.path, "^(%d+)%.jsonl$")
        if cut == 1 then -- before the summary was written
          assert(fs.write(folder.path .. "/state.json", summary))
        elseif cut == 2 then
          assert(fs.write(folder.path .. "/state.json", summary:sub(1, math.random(0, #summary - 1))))
        elseif cut == 3 then
          local head = '{"event":"file","version":1}\n'
          assert(fs.write(("%s/%08d.jsonl"):format(folder.path, #names + 1), head:sub(1, math.random(0, #head))))
        end
      end
    end
  )

  random.it("that is damaged opens a room that works, or is left alone with a word on what to do", function()
    local model <close> = Model.start()
    local file = { name = sandboxes.unique(), owner = "alice", members = { bob = { keys = { KEY } } } }
    file.agents = { oracle = { host = model.host, model = "m" } }
    local function open()
      return House.open(assert(config.from_table(file, "/", "the spec's room")), { hosted = true })
    end
    local function use(house)
      local room = house.room
      assert(house:start())
      room:join({ name = "bob", auth = "key" }, frame.encode)
      room:join({ owner = true }, frame.encode).screen = true
      room:say("alice", "hello")
      model:script({ "Fine." })
      assert(room:command("/grant bob") and room:command("/ai how are you?"))
      assert.equal("ok", room.events:wait("done").status)
      assert(room:command("/tasks"))
      house:close()
    end
    local first = assert(open())
    local record = first.lifecycle.record
    local _ <close> = setmetatable({}, {
      __close = function()
        record:delete()
      end,
    })
    use(first)
    use(assert(open()))
    local folder = record:path("journal")
    local sound = files_in(folder)
    for _ = 1, 15 do
      fs.remove(folder)
      local damaged = random.pick({ "state.json", "00000002.jsonl" })
      for name, bytes in pairs(sound) do
        assert(fs.write(folder .. "/" .. name, name == damaged and damage(bytes) or bytes))
      end
      local before = files_in(folder)
      local house <close>, problem = open()
      if house then
        use(house)
      else
        assert.matches("cannot open the room's journal.*history = false", problem)
        assert.same(before, files_in(folder))
      end
    end
  end)
end)
