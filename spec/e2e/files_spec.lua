local Hosted = require("spec.support.hosted")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local net = require("hh.async.net")
local process = require("hh.async.process")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local transfer = require("hh.workspace.files.transfer")
local uv = require("luv")
local wait = require("spec.support.wait")

describe("with a Podman sandbox", function()
  local engine, folder, here, hosted, door, sandbox, kim
  local BYTES = uv.random(3000001, 0)

  -- What a script prints in the sandbox, run as the shared shell's account.
  local function inside(script, user)
    return assert(process.succeeded(sandbox:exec({ "sh", "-ec", script }, { user = user })))
  end

  -- In its arguments, a leading ":" stands for the room.
  local function start(program, login, words)
    local argv, env, host = ssh.command(program, door, login)
    words = tables.map(words, function(word)
      return (word:gsub("^:", host .. ":"))
    end)
    return assert(process.spawn(tables.join(argv, words), { env = env, cwd = here }))
  end

  local function scp(login, ...)
    return assert(process.collect(start("scp", login, { ... }), { timeout = 20 }))
  end

  local function driver(name)
    local guest = ssh.frames(door, name)
    guest:expect({ _room = "welcome" })
    hosted:run("/grant " .. name)
    return guest, { name = name, password = guest:say("/files").token }
  end

  setup(function()
    engine, folder = engines.podman(), fs.scratch()
    local identity, public = ssh.keygen(folder.path)
    kim = { name = "kim", identity = identity }
    hosted = Hosted.open({
      members = { kim = { keys = { public }, drive = true } },
      sandbox = { backend = "podman", image = "hh-base", network = "none" },
    }, { transfers_each = 2 })
    door, sandbox = hosted.door, hosted.house.broker:current()
  end)

  before_each(function()
    here = assert(uv.fs_mkdtemp(folder.path .. "/a b XXXXXX"))
    fs.write(here .. "/tree/deep/é 'x'.bin", BYTES, tonumber("644", 8))
    fs.write(here .. "/tree/run", "#!/bin/sh\necho ran\n", tonumber("755", 8))
    assert(process.output({ "chmod", "755", here .. "/tree", here .. "/tree/deep" }))
    inside("find /workspace -mindepth 1 -delete", "root")
  end)

  teardown(function()
    hosted:close()
    engine:close()
    fs.remove(folder.path)
  end)

  describe("scp and sftp", function()
    it("carry a folder in and out for a key, as its own account, and others can edit it", function()
      assert.same({ code = 0, stdout = "", stderr = "" }, scp(kim, "-r", "tree", ":"))
      assert.equal("kim\nran\n", inside("stat -c %U tree/run; echo >>tree/run; tree/run"))
      assert.equal(0, scp(kim, "-r", ":tree", "back").code)
      assert.is_true(BYTES == fs.read(here .. "/back/deep/é 'x'.bin"))
    end)

    it("reach neither the host nor what the account may not", function()
      assert.matches("No such file", scp(kim, ":" .. here .. "/tree/run", "copy").stderr)
      assert.matches("Permission denied", scp(kim, ":/etc/shadow", "copy").stderr)
    end)

    it("give a guest called root an ordinary account", function()
      local _ <close>, login = driver("root")
      assert.equal(0, scp(login, "tree/run", ":").code)
      assert.matches("^[1-9]%d*\n$", inside("stat -c %u run"))
    end)

    it("take a password guest's token, not for the chat, for a time, and while they stay", function()
      local bob <close>, login = driver("bob")
      assert.equal(0, scp(login, "tree/run", ":").code)
      assert.equal("bob\n", inside("stat -c %U run"))
      assert.matches("Type /files", scp("bob", "tree/run", ":").stderr)
      assert.matches("only for files, commands and ports", ssh.run(door, login, { "frames" }).stderr)
      assert.matches("Permission denied", scp({ name = "kim", password = login.password }, "tree/run", ":").stderr)

      hosted.house.admission.tokens[hosted.room.members.bob].expires = fiber.now()
      assert.matches("Permission denied", scp(login, "tree/run", ":").stderr)
      login.password = bob:say("/files").token
      bob:close()
      wait("bob to leave", function()
        return not hosted.room.members.bob
      end)
      local _ <close> = driver("bob")
      assert.matches("Permission denied", scp(login, "tree/run", ":").stderr)
    end)

    it("are bounded in number, end on a revoke, and are refused to a watcher", function()
      local eve <close>, login = driver("eve")
      local upload <close> = start("scp", login, { "-l", "800", "tree/deep/é 'x'.bin", ":slow" })
      local idle <close> = start("sftp", login, { ":" })
      wait("both to start", function()
        return inside("pgrep -cu eve sftp-server || true; ls") == "2\nslow\n"
      end)
      assert.matches("You have 2 transfers", scp(login, "tree/run", ":").stderr)
      hosted:run("/revoke eve")
      wait("their servers to end", function()
        return inside("pgrep -cu eve || true") == "0\n"
      end)
      local result = assert(process.collect(upload, { timeout = 20 }))
      assert.not_equal(0, result.code)
      assert.matches("no longer drive", result.stderr)
      assert.matches("no longer drive", process.collect(idle, { timeout = 20 }).stderr)
      assert.matches("Only drivers", scp(login, "tree/run", ":").stderr)
      assert.matches("Only drivers", eve:say("/files").text)
    end)
  end)

  describe("/sbx push and /sbx pull", function()
    it("are the owner's alone", function()
      local joe <close> = driver("joe")
      for _, command in ipairs({ "push", "pull", "forward" }) do
        assert.matches("only the owner", joe:say("/sbx " .. command .. " 8000").text)
      end
    end)

    it("carry a folder there and back unchanged, and others can edit it", function()
      uv.fs_symlink("../run", here .. "/tree/deep/link")
      assert.matches("to /workspace/tree%.$", hosted:run(('/sbx push "%s/tree"'):format(here)))
      assert.matches("^Pulled 2 files %(2.9 MiB%)", hosted:run(('/sbx pull tree "%s/out/"'):format(here)))
      assert.equal("", process.output({ "diff", "-r", "--no-dereference", here .. "/tree", here .. "/out/tree" }))
      assert.equal("ran\n", inside("echo >>tree/run; touch tree/deep/new; tree/run"))
    end)

    it("name things as cp does, and push over other members' files", function()
      inside("mkdir -p tree/deep; echo old >tree/run", "kim")
      for _, case in ipairs({
        { "tree", nil, "/workspace/tree" },
        { "tree/.", nil, "/workspace" },
        { "tree/", "copy", "/workspace/copy" },
        { "tree/run", "-a/$(b)", "/workspace/-a/$(b)" },
        { "tree/run", "new/", "/workspace/new/run" },
        { "tree/run", "/tmp", "/tmp/run" },
      }) do
        assert.same({ { path = case[3] } }, { transfer.push(sandbox, here .. "/" .. case[1], case[2]) })
      end
      assert.equal(("ran\n"):rep(6), inside("tree/run; ./run; copy/run; './-a/$(b)'; new/run; /tmp/run"))
      assert.equal(here .. "/$(b)", transfer.pull(sandbox, "-a/$(b)", here).path)
      assert.equal(here .. "/named", transfer.pull(sandbox, "/workspace/copy/", here .. "/named").path)
      assert.equal(here .. "/workspace", transfer.pull(sandbox, ".", here).path)
    end)

    it("report progress, and stream", function()
      local counts = {}
      local options = {
        progress = function(bytes)
          counts[#counts + 1] = bytes
        end,
      }
      assert(transfer.push(sandbox, here .. "/tree/deep/é 'x'.bin", "big", options))
      assert.is_true(#counts > 2 and counts[#counts] == #BYTES)
      counts = {}
      assert(transfer.pull(sandbox, "big", here, options))
      assert.is_true(#counts > 2 and counts[#counts] == #BYTES)
    end)

    it("replace nothing on the host but a file with --force, and never write through a link", function()
      inside("echo new >run; mkdir tree")
      local pull = ('/sbx pull run "%s/tree"'):format(here)
      assert.matches("exists.*%-%-force", hosted:refusal(pull))
      assert.matches("exists; move it away", hosted:refusal(('/sbx pull tree "%s" --force'):format(here)))
      uv.fs_symlink("tree/run", here .. "/run")
      hosted:run(('/sbx pull --force run "%s"'):format(here))
      assert.same({ "new\n", "#!/bin/sh\necho ran\n" }, { fs.read(here .. "/run"), (fs.read(here .. "/tree/run")) })
      hosted:run(pull .. " --force")
      assert.equal("new\n", fs.read(here .. "/tree/run"))
    end)

    it("follow the link that is named, and leave out those that lead outside", function()
      inside("mkdir real; ln -s real alias; echo x >real/a; ln -s /etc real/etc; mkfifo real/pipe")
      assert.matches("Left out.*real/etc", hosted:run(('/sbx pull alias "%s"'):format(here)))
      assert.same({ "a" }, fs.list(here .. "/alias"))
    end)

    it("take ~ for the shared shell's home, and the API's for its user's", function()
      assert.matches("to /home/room/run%.$", hosted:run(('/sbx push "%s/tree/run" ~/'):format(here)))
      hosted:run(('/sbx pull ~/run "%s"'):format(here))
      assert.equal(fs.read(here .. "/tree/run"), (fs.read(here .. "/run")))
      assert(sandbox:write("~/note", "mine", { user = "kim" }))
      assert.same({ "mine", "mine" }, { inside("cat ~/note", "kim"), (sandbox:read("~/note", { user = "kim" })) })
      assert.equal("/home/room\n", sandbox:exec({ "pwd" }, { cwd = "~" }).stdout)
      assert.equal("", inside("ls -A"))
    end)

    it("give a private file to the members' group, or in a home to its owner alone", function()
      assert(fs.write(here .. "/secret.env", "KEY=1"))
      hosted:run(('/sbx push "%s/secret.env"'):format(here))
      hosted:run(('/sbx push "%s/secret.env" ~/'):format(here))
      assert.equal("KEY=1660\n600\n", inside("cat secret.env", "kim") .. inside("stat -c %a secret.env ~/secret.env"))
    end)

    it("refuse a user who is no member, rather than make up an account", function()
      assert.matches("neither a member nor", select(2, sandbox:exec({ "id" }, { user = "www-data" })))
      assert.matches("neither a member nor", select(2, transfer.push(sandbox, here .. "/tree", nil, { user = "kmi" })))
    end)

    it("copy a file that grows meanwhile, and say so", function()
      inside("truncate -s 32M big.log")
      local grown
      local pulled = assert(transfer.pull(sandbox, "big.log", here, {
        progress = function()
          grown = grown or inside("echo more >>big.log")
        end,
      }))
      assert.same({ 32 << 20, "big.log: file changed as we read it" }, { pulled.bytes, pulled.changed })
    end)

    it("leave no draft and no new folder after a push that is cut off", function()
      inside("mkdir -p old/tree")
      for _, case in ipairs({ { "tree" }, { "tree", "old" }, { "tree/.", "old" }, { "tree/deep/é 'x'.bin", "old/x" } }) do
        local pushing
        pushing = fiber.spawn(transfer.push, sandbox, here .. "/" .. case[1], case[2], {
          progress = function()
            wait("the draft", function()
              return inside("find . -name '.hh-push-*'") ~= ""
            end)
            pushing:cancel()
          end,
        })
        assert.equal("cancelled", select(2, pushing:join()))
        assert.equal(".\n./old\n./old/tree\n", inside("find ."))
      end
    end)

    it("say what is wrong, and leave nothing behind", function()
      assert.matches("Cannot push /no/such: there is no such file", hosted:refusal("/sbx push /no/such"))
      assert.matches("Permission denied", hosted:refusal(('/sbx push "%s/tree" /etc'):format(here)))
      assert.matches(
        "Cannot pull nothing: there is no such file",
        hosted:refusal(('/sbx pull nothing "%s"'):format(here))
      )
      inside("mkdir d; head -c 5000 /dev/zero >d/a; echo x >d/b; chmod 600 d/b")
      assert.matches("more than 1000 bytes", select(2, transfer.pull(sandbox, "d", here, { limit = 1000 })))
      assert.matches("b: Cannot open", select(2, transfer.pull(sandbox, "d", here, { member = "kim" })))
      inside("truncate -s 10G huge")
      local pulling
      pulling = fiber.spawn(transfer.pull, sandbox, "huge", here, {
        progress = function()
          pulling:cancel()
        end,
      })
      pulling:ended()
      assert.same({ "tree" }, fs.list(here))
    end)
  end)

  describe("/sbx forward", function()
    it("brings a web app to the loopback, on another port if its own is taken, until /sbx unforward", function()
      local taken <close> = assert(net.listen("127.0.0.1", 0, function() end))
      local port = tostring(taken.port)
      local _, forward = hosted:run("/sbx forward " .. port)
      local function fetch()
        return process.output({
          "curl",
          "-sSf",
          "--noproxy",
          "*",
          "-m",
          "20",
          "http://127.0.0.1:" .. forward.port .. "/big",
        })
      end
      assert.is_nil((fetch()))
      assert.matches("Nothing answers on port " .. port, hosted.notices[#hosted.notices])

      assert(sandbox:write("big", BYTES))
      local app <close> = assert(sandbox:spawn({ "python3", "-um", "http.server", "-b", "127.0.0.1", port }))
      app.stdout:line(4096)
      assert.same(
        { true, true, true },
        fiber.map({ 1, 2, 3 }, function()
          return fetch() == BYTES
        end)
      )
      assert.matches(":" .. forward.port, hosted:run("/sbx forward"))
      assert.matches("already", hosted:refusal("/sbx forward " .. port))
      hosted:run("/sbx unforward " .. port)
      assert.equal("ECONNREFUSED", select(3, net.connect("127.0.0.1", forward.port)))
      assert.matches("EADDRINUSE", hosted:refusal(("/sbx forward %s %s"):format(port, port)))
      assert.matches("Usage", hosted:refusal("/sbx forward 70000"))
    end)

    it("ends with the sandbox, as transfers do", function()
      local probe = assert(net.listen("127.0.0.1", 0, function() end))
      probe:close()
      assert.equal(probe.port, select(2, hosted:run("/sbx forward " .. probe.port)).port)
      local idle <close> = start("sftp", kim, { ":" })
      assert.matches("Connected", idle.stderr:line(4096))
      hosted.house.broker:stop()
      assert.equal("ECONNREFUSED", select(3, net.connect("127.0.0.1", probe.port)))
      assert.equal("No port is forwarded.", hosted:run("/sbx forward"))
      assert.matches("sandbox ended the transfer", idle.stderr:line(4096))
      assert.matches("No sandbox is running", scp(kim, "tree/run", ":").stderr)
      assert.matches("No sandbox is running", hosted:refusal("/sbx pull x"))
    end)
  end)
end)
