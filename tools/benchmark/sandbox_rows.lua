-- The rows about the sandbox, beside bare Podman on the same prepared image.
local History = require("hh.workspace.history")
local Model = require("spec.support.model")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local report = require("tools.benchmark.report")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local DOWNLOAD_BYTES = 400 * 1000 * 1000
local SETTLE_SECONDS = 0.3 -- so that no run pays for the clean-up after the one before
local GOOSE_ENV = {
  "GOOSE_DISABLE_KEYRING=1",
  "GOOSE_DISABLE_SESSION_NAMING=true",
  "GOOSE_TELEMETRY_ENABLED=false",
}

local rows = {}

local function podman(argv, stdin)
  return text.trim(assert(process.output(tables.join({ "podman" }, argv), { stdin = stdin })))
end

-- The median seconds of each function, which must return true, or else nil and why.
local function race(rounds, ...)
  local sides = table.pack(report.alternate(rounds, { ... }, function(side)
    fiber.sleep(SETTLE_SECONDS)
    return { seconds = report.time(function()
      assert(side())
    end) }
  end))
  return table.unpack(tables.map(sides, function(side)
    return side.seconds
  end))
end

-- A room whose sandbox runs the prepared image, which the first launch on a machine only makes.
local function open(file)
  file = tables.merge(file)
  file.sandbox = tables.merge({ backend = "podman", image = "hh-base" }, file.sandbox)
  hh.room({ sandbox = file.sandbox }):close()
  return hh.room(file)
end

-- The argv of a `podman run -d` like the room's own. Root's Podman fails without the limits.
local function bare_run(room, network)
  local like = frame.decode(podman({ "container", "inspect", room.status.name }))[1]
  local limits = { "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024" }
  return tables.join(
    { "--runtime", like.OCIRuntime, "run", "-d", "--network", network },
    limits,
    { "--entrypoint", "sleep", like.Image, "600" }
  )
end

local function remove(container)
  podman({ "rm", "--force", "--time", "0", container })
end

function rows.exec()
  report.heading("A command in the sandbox", "podman exec")
  local room <close> = open()
  local ours, theirs = race(21, function()
    return process.succeeded(room.sandbox:exec({ "true" }))
  end, function()
    return podman({ "exec", room.status.name, "true" })
  end)
  report.compare('sandbox:exec({"true"})', report.seconds, ours, theirs, { times = 30 })
end

function rows.steward()
  report.heading("Many files in the workspace, as a driver", "with no steward")
  local room <close> = open()
  local sandbox = room.house.broker:current()
  assert(sandbox.has_steward, "this kernel allows no steward")
  local function run(line, has_steward)
    sandbox.has_steward = has_steward
    return process.succeeded(sandbox:exec({ "sh", "-ec", line }))
  end
  assert(run("mkdir many; cd many; seq 5000 | split -l 1 -a 4 - f; cd ..; tar cf many.tar many; rm -r many", true))
  for _, work in ipairs({
    { "unpack and remove 5,000 files", "tar xf many.tar; test $(ls many | wc -l) = 5000; rm -r many" },
    {
      "compile Python's email package",
      "cp -r /usr/lib/python3*/email .; python3 -m compileall -qf email; rm -r email",
    },
  }) do
    local ours, theirs = race(7, function()
      return run(work[2], true)
    end, function()
      return run(work[2], false)
    end)
    report.compare(work[1], report.seconds, ours, theirs, {})
  end
end

function rows.launch()
  report.heading("Launch, with the image prepared", "podman run")
  local room <close> = open()
  local run = bare_run(room, "none")
  assert(room:command("/sbx stop"))
  local function launch()
    local seconds = report.time(function()
      assert(room:command("/sbx podman"))
      assert(room:expect(":/workspace%$"))
    end)
    assert(room:command("/sbx stop"))
    return seconds
  end
  local function bare()
    local seconds, container = report.time(podman, run)
    remove(container)
    return seconds
  end
  local ours, theirs = report.alternate(9, { launch, bare }, function(side)
    return { seconds = side() }
  end)
  report.compare("/sbx podman to a prompt", report.seconds, ours.seconds, theirs.seconds, { most = 3 })
end

-- hh's own config for Goose, without hh's tools. Goose's defaults would make it slower.
local function bare_config(model)
  local values = { provider = "ollama", model = "m", host = "http://" .. model.host, developer = true }
  values.tools, values.tools_url = false, values.host
  return (
    assert(fs.read(paths.shipped("config/goose.yaml"))):gsub("{{([%w_]+)}}", function(name)
      return frame.encode(values[name])
    end)
  )
end

function rows.goose()
  report.heading("A one-tool task, on a scripted model", "goose run")
  local model <close> = Model.start()
  local oracle = { host = model.host, model = "m", drive = true }
  local room <close> = open({ agents = { oracle = oracle, oneshot = tables.merge(oracle, { harness = "goose-run" }) } })
  local bare = podman(bare_run(room, "host"))
  local _ <close> = fiber.defer(function()
    remove(bare)
  end)
  podman(
    { "exec", "-i", bare, "sh", "-c", "mkdir -p ~/.config/goose && cat >~/.config/goose/config.yaml" },
    bare_config(model)
  )
  local goose = { "/opt/hh/goose", "run", "-i", "-", "--no-session", "-q", "--output-format", "stream-json" }
  local function one_tool(run)
    return function()
      model:script({ { shell = "echo $((6000 + 7 * 41))" }, "All done." })
      local said = run("work it out")
      return said:find("All done.", 1, true) and #model.requests == 2 and model.requests[2].raw:find("6287"), said
    end
  end
  local ours = one_tool(function(words)
    return room:task("oracle", words).text
  end)
  local function peer_with(variables)
    return one_tool(function(words)
      return podman(tables.join({ "exec", "-i", bare, "env" }, GOOSE_ENV, variables, goose), words)
    end)
  end
  -- hh's Goose starts sooner for this variable, so the second peer shows what hh itself adds.
  local theirs, tuned = peer_with({}), peer_with({ "SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt" })
  local one_shot = one_tool(function(words)
    return room:task("oneshot", words).text
  end)
  -- A person needs seconds to type a task after /grant; a script that gives one at once also waits for Goose to start.
  local function after_grant(pause)
    return function()
      assert(room:revoke("oracle") and room:command("/ai reset oracle"))
      fiber.sleep(1)
      assert(room:grant("oracle"))
      fiber.sleep(pause)
      return ours
    end
  end
  local function as_it_is(side)
    return function()
      fiber.sleep(1 + 2 * SETTLE_SECONDS) -- a second after a task, hh has the engine list its processes
      return side
    end
  end
  local sides =
    { after_grant(0), after_grant(2), as_it_is(ours), as_it_is(one_shot), as_it_is(theirs), as_it_is(tuned) }
  local at_once, first, later, run, peer, quicker = report.alternate(9, sides, function(prepare)
    local side = prepare()
    return { seconds = report.time(function()
      assert(side())
    end) }
  end)
  report.compare("the first task, 2 s after a grant", report.seconds, first.seconds, peer.seconds, { most = 0.6 })
  report.compare("the same, with no pause", report.seconds, at_once.seconds, peer.seconds, {})
  report.compare("a later task", report.seconds, later.seconds, peer.seconds, { most = 0.25 })
  report.compare("a task with goose-run", report.seconds, run.seconds, peer.seconds, { most = 1.15 })
  report.compare("  beside a peer with SSL_CERT_FILE", report.seconds, run.seconds, quicker.seconds, {})
end

function rows.checkpoint()
  report.heading("Checkpoints", "git status")
  local room <close> = open()
  local fill = [[
import os, sys
for n in range(int(sys.argv[1])):
    folder = "src/%d/%d" % (n // 500, n // 10 % 50)
    os.makedirs(folder, exist_ok=True)
    open("%s/file%d.py" % (folder, n), "w").write("print(%d)\n" % n)]]
  local commit = "echo '*.pyc' >.gitignore; git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm a"
  for _, size in ipairs({ { "100", "100", {} }, { "50000", "50,000", { most = 0.25 } } }) do
    assert(process.succeeded(room.sandbox:exec({ "python3", "-c", fill, size[1] })))
    assert(process.succeeded(room.sandbox:exec({ "sh", "-ec", "git config --global gc.auto 0; " .. commit })))
    local checkpoints <close> = History.new(room.house.broker:current())
    assert(checkpoints:save())
    local count, spent = 0, {}
    local _, theirs = race(15, function()
      count = count + 1
      local started = fiber.now()
      local record = checkpoints:begin({ task = count, agent = "bench" })
      checkpoints:call(record, 1)
      local before = fiber.now() - started
      assert(process.succeeded(room.sandbox:exec({ "sh", "-c", "echo more >>src/0/0/file0.py" })))
      started = fiber.now()
      checkpoints:call(record, -1)
      checkpoints:finish(record)
      spent[count] = before + fiber.now() - started
      return record.added == 1, "the task's diff is not its one line"
    end, function()
      local said = process.succeeded(room.sandbox:exec({ "git", "status", "--porcelain" }))
      return said == " M src/0/0/file0.py\n", "git sees another change"
    end)
    table.sort(spent)
    report.compare(
      "all of a one-file task, " .. size[2] .. " files",
      report.seconds,
      spent[#spent // 2 + 1],
      theirs,
      size[3]
    )
  end
  ---@param depth integer
  ---@return function takes a first checkpoint of so many nested folders
  local function nested(depth)
    local top = "/tmp/nested" .. depth
    local script = ("mkdir -p %s/%s; echo '*.pyc' >%s/.gitignore"):format(top, ("d/"):rep(depth), top)
    assert(process.succeeded(room.sandbox:exec({ "sh", "-ec", script })))
    return function()
      local checkpoints <close> =
        History.new(setmetatable({ workspace = top }, { __index = room.house.broker:current() }))
      return checkpoints:save() and checkpoints.tree.count == depth + 1, "it did not see every folder"
    end
  end
  local deep, shallow = race(9, nested(400), nested(40))
  report.heading("Depth", "40 folders")
  report.compare("a first checkpoint of 400 nested folders", report.seconds, deep, shallow, { most = 12 })
end

function rows.download()
  report.heading("400 MB into the sandbox", "exec -i cat")
  local folder <close> = fs.scratch()
  local file = folder.path .. "/file"
  assert(process.output({ "truncate", "--size", tostring(DOWNLOAD_BYTES), file }))
  -- In a process of its own, so that serving takes nothing from the room's loop.
  local site <close> =
    assert(process.spawn({ "python3", "-um", "http.server", "--bind", "127.0.0.1", "0" }, { cwd = folder.path }))
  local address = "127.0.0.1:" .. site.stdout:line(4096):match("port (%d+)")
  local room <close> = open({ sandbox = { allow = { address } } })
  local function whole(count, problem)
    return tonumber(count) == DOWNLOAD_BYTES, problem or "the download was cut short"
  end
  local function curl(flags)
    return function()
      local argv = { "sh", "-c", 'curl "$@" --noproxy "" | wc -c', "sh", flags, address .. "/file" }
      return whole(process.succeeded(room.sandbox:exec(argv)))
    end
  end
  local plain, tunnel, cat, start = race(5, curl("-s"), curl("-sp"), function()
    local script = 'podman exec -i "$1" sh -c "cat | wc -c" <"$2"'
    return whole(process.output({ "sh", "-c", script, "sh", room.status.name, file }))
  end, function()
    return podman({ "exec", "-i", room.status.name, "true" })
  end)
  local theirs = DOWNLOAD_BYTES / (cat - start)
  report.compare("through the proxy, plain HTTP", report.rate, DOWNLOAD_BYTES / plain, theirs, { least = 0.7 })
  report.compare("through the proxy, CONNECT", report.rate, DOWNLOAD_BYTES / tunnel, theirs, { least = 0.7 })
end

return rows
