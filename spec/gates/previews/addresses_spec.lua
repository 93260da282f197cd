local Addresses = require("hh.gates.previews.addresses")

describe("a preview's addresses", function()
  local outward, inward = Addresses.new(), Addresses.new()
  outward:add("http://localhost:3000", "https://3000.preview.example.org")
  inward:add("https://3000.preview.example.org", "http://localhost:3000")
  local SPELLINGS = {
    ['"http://localhost:3000/a"'] = '"https://3000.preview.example.org/a"',
    ["ws://localhost:3000"] = "wss://3000.preview.example.org",
    ["http:\\/\\/localhost:3000\\/a"] = "https:\\/\\/3000.preview.example.org\\/a",
    ["?to=http%3A%2F%2Flocalhost%3A3000%2Fa"] = "?to=https%3A%2F%2F3000.preview.example.org%2Fa",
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
