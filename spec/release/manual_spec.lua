-- The Lua in the last release's manual runs unchanged in today's hh, and does what the manual says.
local Viewer = require("spec.support.viewer")
local engines = require("spec.support.engines")
local manual = require("spec.support.manual")
local paths = require("hh.util.paths")
local releases = require("spec.release.release")

local release = releases.build(releases.LAST)

-- For an example that is no script: what a reader would then do in the room, and the pattern of its output.
local USES = {
  ["docs/harnesses.md:6"] = {
    [[assert(room:command("/sbx local"))
      assert(room:command("/ai start echo allow as parrot"))
      print(room:task("parrot", "sing").text)]],
    "^I was asked to sing\n$",
  },
  ["docs/agents.md:129"] = {
    [[assert(room:command("/sbx local") and room:grant("oracle"))
      print(room:task("oracle", "go").text, room.sandbox:read("a.txt"))]],
    "^Done%.\thi\n$",
  },
  ["docs/approvals.md:31"] = {
    [[print(room:decide("tool", { agent = "oracle", tool = "shell", kind = "execute", command = "sudo ls" }))]],
    "^false\task a person to do that\n$",
  },
  ["docs/egress.md:138"] = {
    [[print((room:decide("egress", { api = "tracker", method = "POST", host = "example.org", port = 443 })))]],
    "^ask\n$",
  },
  ["docs/egress.md:18"] = { 'print(room:command("/egress"))', "192%.0%.2%.7:8080" },
  ["docs/plugins.md:6"] = {
    [[assert(room:command("/roll 1"))
      print(room.chat[#room.chat].text, assert(room:join("bob")):command("/roll"))]],
    "rolled 1%.\tnil\t.*/roll SIDES",
  },
  ["docs/policy.md:119"] = {
    'assert(room:command("/sbx local")) print(hh.json.encode(room.chat))',
    "This is my laptop",
  },
  ["docs/rooms.md:15"] = {
    [[print(room.sandbox:exec({ "sh", "-c", "echo $COURSE; ls -d notes/a .git /srv/data; which make" }).stdout)]],
    "^unix\n%.git\n/srv/data\nnotes/a\n/usr/bin/make\n",
  },
  ["docs/rooms.md:136"] = {
    [[assert(room:command("/sbx local"))
      assert(room.sandbox:write("Makefile", "test:\n\ttrue\n"))
      print(assert(room:join("bob")):command("/test"), table.concat(room.acl.drivers, " "))]],
    "^They pass%.\t.*bob\n$",
  },
  ["docs/sharing.md:70"] = { 'print(room:join("bob"))', "^nil\t" },
  ["docs/tools.md:12"] = { 'print(room:command("/ai list"), room:command("/egress"))', "reader.*wikipedia" },
}

describe("the release's example", function()
  local examples = {}
  lazy_setup(engines.podman)

  for _, example in ipairs(manual.examples(release.root)) do
    examples[example.place] = example
    it(("at %s runs"):format(example.place), function()
      local use = USES[example.place]
      local output = manual.run(example, use and use[1])
      if use then
        assert.matches(use[2], output)
      end
    end)
  end

  for place in pairs(USES) do
    assert(examples[place], "the release has no example at " .. place)
  end

  it("of a theme and of keys shapes the screen", function()
    local project <close> = manual.project(examples["docs/screen.md:109"])
    project:write(examples["docs/screen.md:117"].file, examples["docs/screen.md:117"].source)
    local file = project:write("room.lua", 'return { listen = "127.0.0.1:0", sandbox = { backend = "local" } }')
    local _ <close> = project:stopping()
    local owner <close> = Viewer.spawn({ paths.program, file }, { env = project.env })
    owner:see("no isolation"):type("\7"):see("DRIVING")
    assert.matches("38;5;60", owner.running.output)
  end)
end)
