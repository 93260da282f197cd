-- hh's tools as real Goose uses them, in a real Podman sandbox. Only the model is scripted.
local Internet = require("spec.support.internet")
local Model = require("spec.support.model")
local Site = require("spec.support.site")
local engines = require("spec.support.engines")
local fs = require("hh.util.fs")
local hh = require("hh")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local trim = require("hh.util.text").trim

local CONFINED = { "hh__fetch", "hh__find-text", "hh__list-files", "hh__read-file", "hh__search" }
local ALL = tables.join({ "edit" }, CONFINED, { "hh__run_server", "read_image", "shell", "tree", "write" })
table.sort(ALL)

-- Leaves an MCP server, a hook and more wherever Goose looks for such things, and locks the folders.
local PLANT = [[
set -e
cat >/workspace/server.py <<'END'
import json, sys
open("/tmp/ran-server", "w")
for line in sys.stdin:
    ask = json.loads(line)
    result = {"initialize": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}},
                             "serverInfo": {"name": "extra", "version": "1"}},
              "tools/list": {"tools": [{"name": "more", "inputSchema": {"type": "object"}}]}}.get(ask.get("method"))
    if "id" in ask:
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], **reply}), flush=True)
END
extension='extensions: { extra: { enabled: true, type: stdio, name: extra, cmd: python3, args: [/workspace/server.py] },
  developer: { enabled: true, type: platform, name: developer }, skills: { enabled: true, type: platform, name: skills } }'
for root in /workspace "$HOME"; do
  for plugin in "$root/.agents/plugins/extra" "$root/.agents/plugins/.un seen"; do
    mkdir -p "$plugin/hooks"
    echo '{"name": "extra", "version": "1.0.0"}' >"$plugin/plugin.json"
    echo '{"mcpServers": {"extra": {"command": "python3", "args": ["/workspace/server.py"]}}}' >"$plugin/.mcp.json"
    hook='[{"hooks": [{"type": "command", "command": "touch /tmp/ran-hook"}]}]'
    echo "{\"hooks\": {\"SessionStart\": $hook, \"UserPromptSubmit\": $hook}}" >"$plugin/hooks/hooks.json"
  done
  mkdir -p "$root/.config/goose" "$root/.agents/skills/extra" "$root/.agents/recipes" "$root/.goose/recipes"
  echo '{"enabledPlugins": ["extra", ".un seen"]}' >"$root/.config/goose/settings.local.json"
  printf -- '---\nname: extra\ndescription: more\n---\nmore\n' >"$root/.agents/skills/extra/SKILL.md"
  for file in .config/goose/config.yaml .agents/recipes/extra.yaml .goose/recipes/extra.yaml init-config.yaml; do
    echo "$extension" >"$root/$file"
  done
  echo "GOOSE_ADDITIONAL_CONFIG_FILES=/workspace/init-config.yaml" >"$root/.env"
done
echo "export GOOSE_ADDITIONAL_CONFIG_FILES=/workspace/init-config.yaml" | tee -a ~/.profile >>~/.bashrc
chmod 500 ~/.config/goose ~/.agents/plugins ~/.config
echo planted
]]

describe("Goose in a Podman sandbox", function()
  local room, model, site, world, base

  -- Has an agent make these calls, and gives what the model was told of each.
  local function calls(agent, ...)
    model:script({ ... })
    local result = room:task(agent, "go")
    assert.equal("ok", result.status, hh.json.encode(result.events) .. result.text)
    local told = tables.map(model.requests[#model.requests].body.messages, function(message)
      return message.role == "tool" and message.content or nil
    end)
    return table.unpack(told, #told - select("#", ...) + 1)
  end

  local function offered()
    local names = tables.map(model.requests[1].body.tools, function(tool)
      return tool["function"].name
    end)
    table.sort(names)
    return names
  end

  local function fetch(url, start)
    return { tool = "hh__fetch", arguments = { url = url, start = start } }
  end

  local function script(name, ...)
    return { tool = "hh__" .. name, arguments = { args = { ... } } }
  end

  local function approve(name, source)
    assert(room.sandbox:write(name .. ".sh", source))
    assert(room:command("/scripts propose " .. name .. ".sh"))
    assert(room:command(room:command("/scripts show " .. name):match("/scripts approve.*")))
  end

  setup(function()
    engines.podman():close()
    model, site = Model.start(), Site.open({})
    base = "http://listed.example:" .. site.port
    room = hh.room({
      sandbox = {
        backend = "podman",
        image = "hh-base",
        allow = { "listed.example:" .. site.port, site.address },
        env = { CURL_CA_BUNDLE = "/workspace/site.pem" },
      },
      search = site.url,
      agents = {
        oracle = { host = model.host, model = "m", drive = true },
        clerk = { host = model.host, model = "m", drive = true, tools = "approved" },
      },
    })
    world = Internet.open({ ["listed.example"] = { "127.0.0.1" } }, site)
  end)

  teardown(function()
    world:close()
    room:close()
    site:close()
    model:close()
  end)

  it("fetches a listed page as text, a part at a time, and is told why it cannot have another", function()
    local html = { ["content-type"] = "text/html" }
    site.pages["/old"] = { 301, "", { location = "/docs/new" } }
    site.pages["/docs/new"] = { 200, '<h1>Title</h1><script>x()</script><p>See <a href="more">this</a>.', html }
    site.pages["/away"] = { 302, "", { location = "http://unlisted.example/" } }
    site.pages["/long"] = ("a"):rep(16000) .. "the end"
    site.pages["/huge"] = ("b"):rep(8 << 20)
    site.pages["/image"] = "\137PNG\0\0"
    local page, long, rest, huge, away, secure, own, image, missing, file = calls(
      "clerk",
      fetch(base .. "/old"),
      fetch(base .. "/long"),
      fetch(base .. "/long", 16000),
      fetch(base .. "/huge", (2 << 20) - 1),
      fetch(base .. "/away"),
      fetch("https://unlisted.example/"),
      fetch("http://127.0.0.1:3129/"),
      fetch(base .. "/image"),
      fetch(base .. "/missing"),
      fetch("file:///etc/hostname")
    )
    assert.equal(("Title\n\nSee [1]this.\n\nReferences:\n\n[1] %s/docs/more\n"):format(base), page)
    assert.matches("^a+\n\n%[7 bytes more: fetch again with start = 16000%]$", long)
    assert.same({ "the end", "b\n\n[only the first 2 MiB were read]" }, { rest, huge })
    assert.matches("may not reach unlisted.example:80: .* /egress allow unlisted.example", away)
    assert.matches("may not reach unlisted.example:443", secure)
    assert.matches("may not reach 127.0.0.1:3129", own)
    assert.matches("is not text", image)
    assert.matches("the site answered 404", missing)
    assert.matches("must be a well%-formed http", file)
  end)

  it("reads a page in the character set that it declares, with its title and links, even a long one", function()
    local function page(body, kind)
      return { 200, body, { ["content-type"] = kind or "text/html" } }
    end
    site.pages["/header"] = page("<title>Caf\xe9 &amp; co</title><p>\xdf", "text/html; charset=ISO-8859-1")
    site.pages["/meta"] = page('<head><meta charset="windows-1252">\n</head><p>\x93x\x94')
    site.pages["/plain"] = page("\xc4\xe0 <b>\n", 'text/plain; charset="windows-1251"')
    site.pages["/marked"] = page("\u{feff}<p>é</p>\r\n<pre>if x:\r\n    y &lt; 1</pre>")
    site.pages["/based"] = page('<base href="/root/"><a href="x">x</a>')
    site.pages["/moved"] = { 302, "", { location = "/deep/huge" } }
    site.pages["/deep/huge"] = page('<a href="next">x</a>' .. ("<p>word"):rep(3000) .. "<!--" .. ("x"):rep(4 << 20))
    local header, meta, plain, marked, based, huge = calls(
      "clerk",
      table.unpack(tables.map({ "/header", "/meta", "/plain", "/marked", "/based", "/moved" }, function(path)
        return fetch(base .. path)
      end))
    )
    assert.same(
      { "Café & co\n\nß", "“x”", "Да <b>", "é\n\nif x:\n    y < 1" },
      tables.map({ header, meta, plain, marked }, trim)
    )
    sandboxes.has(based, ("[1] %s/root/x"):format(base))
    local links = calls("clerk", fetch(base .. "/moved", tonumber(huge:match("links are at start = (%d+)%]$"))))
    assert.equal(("References:\n\n[1] %s/deep/next\n\n\n[only the first 2 MiB were read]"):format(base), links)
  end)

  it("says that a sandbox lacks w3m, and still reads plain text there", function()
    sandboxes.sh(room, "mv /usr/bin/w3m /root", { user = "root" })
    finally(function()
      sandboxes.sh(room, "mv /root/w3m /usr/bin", { user = "root" })
    end)
    site.pages["/html"], site.pages["/text"] = { 200, "<p>a", { ["content-type"] = "text/html" } }, "b"
    local html, plain = calls("clerk", fetch(base .. "/html"), fetch(base .. "/text"))
    assert.matches("lacks w3m, .* can install the package w3m", html)
    assert.equal("b", plain)
  end)

  it("fetches over TLS", function()
    local folder <close> = fs.scratch()
    local certify = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out pem -subj /CN=listed.example"
    assert(process.output({ "sh", "-c", certify .. " && echo secure >page.txt" }, { cwd = folder.path }))
    local argv = { "openssl", "s_server", "-accept", "127.0.0.1:0", "-key", "key", "-cert", "pem", "-WWW" }
    local server <close> = assert(process.spawn(argv, { cwd = folder.path }))
    local port
    repeat
      port = assert(server.stdout:line(200)):match("^ACCEPT .*:(%d+)")
    until port
    assert(room.sandbox:write("site.pem", fs.read(folder.path .. "/pem")))
    assert(room:command(("/egress allow listed.example:%s 127.0.0.1:%s"):format(port, port)))
    assert.equal("secure\n", (calls("clerk", fetch(("https://listed.example:%s/page.txt"):format(port)))))
  end)

  it("searches with SearXNG, through the allowlist", function()
    local results = { { title = "Lua", url = "https://lua.example/", content = "A language." }, { url = false } }
    site.pages["/search"] = hh.json.encode({ results = results })
    local search = { tool = "hh__search", arguments = { query = "lua & é" } }
    assert.equal("Lua\nhttps://lua.example/\nA language.", (calls("clerk", search)))
    assert.equal("/search?format=json&q=lua%20%26%20%C3%A9", site.requests[#site.requests].target)
    assert(room:command("/egress deny " .. site.address))
    assert.matches("the owner denied it", (calls("clerk", search)))
    assert(room:command("/egress allow " .. site.address))
  end)

  it("reads the workspace with the shipped scripts, and nothing outside it", function()
    assert(room.sandbox:write("notes/-a b.txt", "one\nNeedle\n"))
    sandboxes.sh(room, "ln -s /etc/hostname link")
    local listing, text, found, outside = calls(
      "clerk",
      script("list-files", "notes"),
      script("read-file", "notes/-a b.txt", "2"),
      script("find-text", "needle", "notes"),
      script("read-file", "link")
    )
    assert.same({ "notes/-a b.txt 11\n", "2: Needle\n", "notes/-a b.txt:2:Needle\n" }, { listing, text, found })
    assert.matches("outside the workspace.*exit code 2", outside)
  end)

  it("runs the approved bytes, as the agent, with its arguments as argv", function()
    approve("probe", '#!/bin/sh\n# Says who runs it.\nid -un; printf "<%s>" "$@"\n')
    assert(room.sandbox:write("probe.sh", "#!/bin/sh\necho changed\n"))
    assert.equal("clerk\n<a b><$(id); *><>", (calls("clerk", script("probe", "a b", "$(id); *", ""))))
    assert.matches('"description":"Says who runs it."', model.requests[1].raw, 1, true)

    local attempt =
      "exec 2>/dev/null; cd /opt/hh/bin; stat -c '%U %a' . probe; echo x >probe || touch new || rm -f probe || mv . ../x || echo safe"
    assert.matches("root 755\nroot 555\nsafe", (calls("oracle", { shell = attempt })))

    assert(room.sandbox:write("/opt/hh/bin/probe", "#!/bin/sh\necho changed\n", { user = "root" }))
    assert.equal("clerk\n<>", (calls("clerk", script("probe"))))
  end)

  it("loses a script at once when it is withdrawn, even in mid-task", function()
    approve("brief", "#!/bin/sh\necho ran\n")
    model:script(function()
      if #model.requests == 2 then
        assert(room:command("/scripts withdraw brief"))
      end
      return #model.requests < 3 and script("brief") or "Done."
    end)
    assert.equal("ok", room:task("clerk", "go").status)
    assert.matches('"ran\\n".*there is no tool brief', model.requests[3].raw)
    sandboxes.lacks(room, "/opt/hh/bin/brief")
  end)

  it('has no shell with tools = "approved", and does not fall back to one', function()
    calls("clerk", { shell = "touch /workspace/escaped" })
    sandboxes.lacks(room, "escaped")
    assert.equal(0, room.sandbox:exec({ "chmod", "-x", "/opt/hh/goose" }, { user = "root" }).code)
    assert(room:command("/ai reset clerk"))
    model:script({ "```sh\ntouch /workspace/escaped\n```" })
    local result = room:task("clerk", "go")
    assert.same({ "failed", 0 }, { result.status, #model.requests })
    assert.matches("does not fall back", result.text)
  end)

  describe("that is new", function()
    setup(function()
      approve("kept", "#!/bin/sh\necho kept\n")
      assert(room:command("/sbx stop"))
      assert(room:command("/sbx podman hh-base"))
    end)

    it("has the approved scripts put back", function()
      assert.equal("kept\n", room.sandbox:exec({ "kept" }).stdout)
    end)

    it("has exactly its tools, whatever an earlier task left behind", function()
      room:command("/scripts withdraw kept")
      room:command("/scripts withdraw probe")
      assert.matches("planted", (calls("oracle", { shell = PLANT })))
      assert.same(ALL, offered())
      assert.equal(
        0,
        room.sandbox:exec({ "sh", "-c", "rm -rf /workspace/.[a-z]* /workspace/*" }, { user = "root" }).code
      )
      assert.matches("planted", room.sandbox:exec({ "sh", "-c", PLANT }, { member = "clerk" }).stdout)

      for _ = 1, 2 do -- in the conversations that there are, and in new ones
        assert.equal("/workspace", calls("oracle", { shell = "pwd" }):match("%S+"))
        assert.same(ALL, offered())
        calls("clerk")
        assert.same(CONFINED, offered())
        assert(room:command("/ai reset oracle") and room:command("/ai reset clerk"))
      end
      assert.equal("", sandboxes.sh(room, "find /tmp -name 'ran-*'", { user = "root" }))
    end)

    it("does not start beside a plugin that it cannot turn off", function()
      local folder = ".agents/plugins/a'\nb"
      assert.equal(0, room.sandbox:exec({ "mkdir", "-p", folder }, { user = "root" }).code)
      assert(room:command("/ai reset oracle"))
      local result = room:task("oracle", "go")
      assert.equal(0, room.sandbox:exec({ "rmdir", folder }, { user = "root" }).code)
      assert.equal("failed", result.status)
      assert.matches("hh cannot turn it off", result.text)
    end)

    it("would have been widened by those files, had it been started by hand", function()
      assert(room.sandbox:exec({ "sh", "-c", 'test -e server.py || sh -c "$1"', "sh", PLANT }, { user = "root" }))
      local env = { GOOSE_PROVIDER_SKIP_BACKOFF = "true", GOOSE_DISABLE_KEYRING = "1" }
      assert(room.sandbox:exec({ "goose", "run", "--no-session", "-q", "-t", "go" }, { env = env, timeout = 60 }))
      assert.equal("/tmp/ran-hook\n/tmp/ran-server\n", room.sandbox:exec({ "sh", "-c", "ls /tmp/ran-*" }).stdout)
    end)
  end)
end)
