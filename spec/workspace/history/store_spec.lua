-- What a history keeps on disk, read back after a crash at any byte.
local Ledger = require("hh.workspace.history.store.ledger")
local Store = require("hh.workspace.history.store.contents")
local fs = require("hh.util.fs")
local random = require("spec.support.random")
local read_index = require("hh.workspace.history.tree.index")
local sorted = require("hh.workspace.history.sorted")
local tables = require("hh.util.tables")

describe("a history's files", function()
  local function size_of(path)
    return #assert(fs.read(path))
  end

  random.it("give back the last whole commit, wherever the ledger is cut", function()
    local folder <close> = fs.scratch()
    local path, ledger, values, states = folder.path .. "/ledger", Ledger.new(), {}, {}
    assert(ledger:open(path))
    for round = 0, 6 do
      for _ = 1, round * 20 do
        local key = "k\0" .. math.random(50)
        values[key] = math.random(4) > 1 and ("\xff"):rep(math.random(20000)) or nil
        ledger:set(key, values[key])
      end
      assert.is_nil(ledger:commit())
      table.insert(states, { size = size_of(path), values = tables.merge(values) })
    end
    local whole = assert(fs.read(path))
    ledger:sync()
    ledger:close()
    assert.is_true(size_of(path) < #whole)
    assert.same(values, ledger:open(path))
    for _ = 1, 10 do
      ledger:close()
      local cut = math.random(states[1].size, #whole)
      fs.write(path, whole:sub(1, cut))
      local held = tables.filter(states, function(state)
        return state.size <= cut
      end)
      assert.same(held[#held].values, ledger:open(path))
    end
    ledger:close()
  end)

  it("let the ledger grow to 4 times its values and 1 MiB, and no further", function()
    local folder <close> = fs.scratch()
    local path, ledger, sizes = folder.path .. "/ledger", Ledger.new(), {}
    assert(ledger:open(path))
    for round = 1, 7 do
      ledger:set("key", ("x"):rep(2 << 20))
      assert.is_nil(ledger:commit())
      ledger:sync()
      sizes[round] = size_of(path) >> 20
    end
    ledger:close()
    assert.same({ 2, 4, 6, 8, 2, 4, 6 }, sizes)
  end)

  it("keep each content that was written whole, and refuse a later format", function()
    local folder <close> = fs.scratch()
    local store, path = Store.new(), folder.path .. "/contents"
    assert.is_nil(store:open(folder.path))
    local first, second = store:put("first"), store:put("second")
    store:close()
    fs.write(path, fs.read(path):sub(1, -2))
    store = Store.new()
    assert.is_nil(store:open(folder.path))
    assert.same({ "first", false }, { store:get(first), store:has(second) })
    assert.equal("second", store:get(store:put("second")))
    store:close()
    fs.write(path, (fs.read(path):gsub("1", "2", 1)))
    assert.matches("a format that this hh does not know", Store.new():open(folder.path))
  end)

  random.it("include an index that any bytes leave readable, and paths that sort as usual", function()
    local keys = {}
    for _ = 1, 3000 do
      local bytes = {}
      for index = 1, math.random(0, 200) do
        bytes[index] = string.char(random.pick({ 0, 0, 1, 0x40, 0x80, 0xff }))
      end
      local body = table.concat(bytes)
      read_index(string.pack(">c4I4I4", "DIRC", math.random(2, 4), 9) .. body, 20, function(path)
        assert.is_true(#path < #body)
      end)
      keys[tostring(math.random())] = true
    end
    assert.same(tables.keys(keys), sorted(keys))
  end)
end)
