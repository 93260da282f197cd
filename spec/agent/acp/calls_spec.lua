local calls = require("hh.agent.acp.calls")

describe("an ACP call", function()
  local function absorbed(fields)
    local call = { output = "" }
    calls.absorb(call, fields)
    return { call.paths, call.before, call.after }
  end
  local one = { type = "diff", path = "/w/a", oldText = "1", newText = "2" }

  it("with one diff is that edit", function()
    assert.same({ { "/w/a" }, "1", "2" }, absorbed({ content = { one }, locations = { { path = "/w/a" } } }))
  end)

  it("with several has every path, and no one diff that passes for them all", function()
    local other = { type = "diff", path = "/w/.github/b", newText = "3" }
    assert.same({ { "/w/a", "/w/.github/b" } }, absorbed({ content = { one, other } }))
  end)
end)
