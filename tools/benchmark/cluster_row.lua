-- The row about Kubernetes, on a private cluster of one node, beside bare kubectl on the same prepared image.
local Cluster = require("spec.support.cluster")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local report = require("tools.benchmark.report")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local FEW, MANY, LAUNCHES = 3, 30, 9

-- A script of its own, so that its memory is only the sandboxes'. It prints the seconds, and stays.
local AT_ONCE = [[
local fiber, hh = require("hh.async.fiber"), require("hh")
local started, left = fiber.now(), tonumber(arg[2])
for _ = 1, left do
  fiber.spawn(function()
    local room <close> = hh.room({ sandbox = { backend = "kubernetes", image = arg[1], limits = { memory = "128m" } } })
    assert(room.sandbox:exec({ "true" }).code == 0)
    left = left - 1
    if left == 0 then
      print(fiber.now() - started)
    end
    fiber.forever()
  end)
end
fiber.forever()]]

local function kubectl(...)
  return text.trim(assert(process.output({ "kubectl", ... }, { timeout = 300 })))
end

local function each_timed(rounds, ours, theirs)
  ours, theirs = report.alternate(rounds, { ours, theirs }, function(side)
    return { seconds = side() }
  end)
  return ours.seconds, theirs.seconds
end

local function compare_exec(room)
  local ours, theirs = each_timed(21, function()
    return report.time(function()
      assert(process.succeeded(room.sandbox:exec({ "true" })))
    end)
  end, function()
    return report.time(kubectl, "exec", room.status.name, "--container=sandbox", "--", "true")
  end)
  report.compare('sandbox:exec({"true"}), beside kubectl exec', report.seconds, ours, theirs, { times = 20 })
end

-- The kubelet looks at its containers once a second, and a removal ends just after a look. So each side waits one more
-- ninth of a second before each launch, and meets every moment of that second once.
local function staggered(launch)
  local round = 0
  return function()
    round = round + 1
    fiber.sleep(round / LAUNCHES)
    return launch()
  end
end

-- The seconds until so many pods are ready, without hh.
local function bare_pods(image, count)
  local names = {}
  for index = 1, count do
    names[index] = "bare-" .. index
  end
  local seconds = report.time(fiber.map, names, function(name)
    kubectl("run", name, "--image", image, "--command", "--", "/opt/hh/helper", "init")
    kubectl("wait", "pod/" .. name, "--for=condition=Ready", "--timeout=120s")
  end)
  kubectl("delete", "pod", "--now", table.unpack(names))
  return seconds
end

local function compare_launch(room, image)
  assert(room:command("/sbx stop"))
  local function ours()
    local seconds = report.time(function()
      assert(room:command("/sbx kubernetes"))
      assert(room:expect(":/workspace%$"))
    end)
    assert(room:command("/sbx stop"))
    return seconds
  end
  local function theirs()
    return bare_pods(image, 1)
  end
  local with_hh, bare = each_timed(LAUNCHES, staggered(ours), staggered(theirs))
  report.compare("/sbx kubernetes to a prompt, beside run", report.seconds, with_hh, bare, { most = 1.5 })
end

-- Its share of the memory in use: pages that several processes have count once in all.
local function memory(pid)
  return tonumber(assert(fs.read(("/proc/%d/smaps_rollup"):format(pid))):match("\nPss:%s*(%d+)")) * 1024
end

local function at_once(image, count)
  local folder <close> = fs.scratch()
  assert(fs.write(folder.path .. "/script.lua", AT_ONCE))
  local script <close> = assert(process.spawn({ paths.program, "run", folder.path .. "/script.lua", image, count }))
  local seconds = tonumber(script.stdout:line(4096) or error(process.collect(script, {}).stderr))
  local figures = { seconds = seconds, hh = memory(script.pid), kubectl = 0 }
  figures.cpu = report.cpu_seconds(script.pid)
  for pid in assert(fs.read(("/proc/%d/task/%d/children"):format(script.pid, script.pid))):gmatch("%d+") do
    figures.kubectl = figures.kubectl + memory(tonumber(pid))
  end
  script:kill()
  script:wait()
  return figures
end

local function compare_counts(image)
  report.heading(("%d sandboxes at once, in one script"):format(MANY), ("%d of them"):format(FEW))
  local many, few = report.alternate(3, { MANY, FEW }, function(count)
    return tables.merge(at_once(image, tostring(count)), { bare = bare_pods(image, count) })
  end)
  report.compare("until all are ready", report.seconds, many.seconds, few.seconds, { most = MANY // FEW })
  report.compare("  bare pods, with kubectl alone", report.seconds, many.bare, few.bare, {})
  report.compare("hh's CPU time", report.seconds, many.cpu, few.cpu, { most = MANY // FEW })
  report.compare("hh's memory", report.bytes, many.hh, few.hh, { most = MANY // FEW })
  report.compare("the memory of its kubectl processes", report.bytes, many.kubectl, few.kubectl, {})
end

return {
  cluster = function()
    local cluster <close> = Cluster.start()
    local image = cluster:push("hh-base", "prepared:1")
    report.heading("Kubernetes, with the image on the node", "kubectl")
    fiber
      .spawn(function()
        local room <close> = hh.room({ sandbox = { backend = "kubernetes", image = image } })
        compare_exec(room)
        compare_launch(room, image)
      end)
      :join()
    compare_counts(image)
  end,
}
