local Addresses = require("hh.gates.previews.addresses")
local http = require("hh.http")
local random = require("spec.support.random")

describe("a preview's addresses", function()
  local outward, inward = Addresses.new(), Addresses.new()
  outward:add("http://localhost:3000", "https://3000.preview.example.org")
  inward:add("https://3000.preview.example.org", "http://localhost:3000")
  local SPELLINGS = {
    ['"http://localhost:3000/a"'] = '"https://3000.preview.example.org/a"',
    ["ws://localhost:3000"] = "wss://3000.preview.example.org",
    ["http:\\/\\/localhost:3000\\/a"] = "https:\\/\\/3000.preview.example.org\\/a",
    ["?to=http%3A%2F%2Flocalhost%3A3000%2Fa"] = "?to=https%3A%2F%2F3000.preview.example.org%2Fa",
    ["a%0Ahttp%253A%252F%252Flocalhost%253A3000"] = "a%0Ahttps%253A%252F%252F3000.preview.example.org",
    ["see\\nhttp://localhost:3000."] = "see\\nhttps://3000.preview.example.org.",
    ["host = 'localhost:3000'"] = "host = '3000.preview.example.org'",
  }

  it("change in every spelling, and change back", function()
    for apps, browsers in pairs(SPELLINGS) do
      assert.same({ browsers, apps }, { outward:swap(apps), inward:swap(browsers) })
    end
  end)

  it("leave other hosts and ports alone", function()
    local others = "http://localhost:30001 http://localhost:300 a.localhost:3000 mylocalhost:3000 localhost"
    assert.equal(others, outward:swap(others))
    assert.equal("3000.preview.example.org.uk", inward:swap("3000.preview.example.org.uk"))
  end)

  random.it("come back to the app as it wrote them, also through a form", function()
    local BITS = { "localhost:3000", "localhost%3A3000", "http://", "https://", "ws:\\/\\/", "http%3A%2F%2F" }
    for bit in ("\n,\\n,\\u003e,%22,.,-,:,/,1,a, ,href='"):gmatch("[^,]+") do
      table.insert(BITS, bit)
    end
    local function encoded(words)
      return (words:gsub("[^%w.-]", function(mark)
        return ("%%%02X"):format(mark:byte())
      end))
    end
    for _, origin in ipairs({ "https://3000.preview.example.org", "http://192.0.2.1:41000" }) do
      local out, back = Addresses.new(), Addresses.new()
      out:add("http://localhost:3000", origin)
      back:add(origin, "http://localhost:3000")
      for _ = 1, 2000 do
        local data = ("."):rep(6):gsub(".", function()
          return random.pick(BITS)
        end)
        assert.equal(data, back:swap(out:swap(data)))
        assert.equal(data, http.unescape(back:swap(encoded(out:swap(data)))))
      end
    end
  end)

  it("change wherever a body's pieces part, and a finished line is not held back", function()
    for apps, browsers in pairs(SPELLINGS) do
      for at = 1, #apps - 1 do
        local pieces, got = { apps:sub(1, at), apps:sub(at + 1) }, ""
        for piece in
          outward:swap_body(function()
            return table.remove(pieces, 1)
          end)
        do
          got = got .. piece
        end
        assert.equal(browsers, got)
      end
    end
    local events = outward:swap_body(function()
      return "data: 1\n\n"
    end)
    assert.equal("data: 1\n\n", events())
  end)
end)
