-- A user's provider that knows no agent, under real Goose.
local Fixture = require("spec.support.agents")
local sandboxes = require("spec.support.sandboxes")

local PROVIDER = [[
local openai = require("hh.providers.openai")
return {
  format = "openai",
  url = openai.url,
  chat = openai.chat,
  inference = { [openai.chat] = "/chat/completions" },
  listing = openai.listing,
  headers = openai.headers,
  request = openai.request,
  event = openai.event,
}]]

describe("a provider that only states its wire format", function()
  it("serves Goose, even for a model on which Goose would choose a route that it lacks", function()
    local _ <close> = sandboxes.configure("providers/bare.lua", PROVIDER)
    local fixture <close> = Fixture.open({ oracle = { provider = "bare", model = "gpt-5.4-mini", drive = true } })
    fixture.model:script({ { shell = "echo hi >made" }, "Made." })
    assert.equal("Made.", fixture.room:task("oracle", "make it").text)
    assert.equal("hi\n", fixture.room.sandbox:read("made"))
  end)
end)
