-- Takes samples in turns, and prints their medians beside the targets.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")

local LINE = "%-46s %11s %11s %8s  %s"

local report = {}

function report.median(samples)
  local sorted = table.move(samples, 1, #samples, 1, {})
  table.sort(sorted)
  return (sorted[(#sorted + 1) // 2] + sorted[#sorted // 2 + 1]) / 2
end

-- The seconds that a call takes, and its result.
function report.time(fn, ...)
  local start = fiber.now()
  local result = fn(...)
  return fiber.now() - start, result
end

-- The CPU time that a process's main thread has used.
function report.cpu_seconds(pid)
  return tonumber(assert(fs.read(("/proc/%d/schedstat"):format(pid))):match("%d+")) / 1e9
end

-- Calls `sample(side)` for each side in every round, and starts each round with another side.
-- A sample is a table of figures. Gives, for each side, the table of their medians.
function report.alternate(rounds, sides, sample)
  local figures = {}
  for round = 1, rounds do
    for turn = 1, #sides do
      local index = (round + turn) % #sides + 1
      figures[index] = figures[index] or {}
      for name, value in pairs(sample(sides[index])) do
        figures[index][name] = figures[index][name] or {}
        table.insert(figures[index][name], value)
      end
    end
  end
  for _, side in ipairs(figures) do
    for name, samples in pairs(side) do
      side[name] = report.median(samples)
    end
  end
  return table.unpack(figures)
end

local function digits(value)
  return (value >= 99.95 and "%.0f" or "%#.3g"):format(value)
end

-- Ways to show a figure.
function report.seconds(value)
  return value < 1 and digits(value * 1e3) .. " ms" or digits(value) .. " s"
end

function report.bytes(value)
  return value < 1e6 and digits(value / 1e3) .. " KB" or digits(value / 1e6) .. " MB"
end

function report.rate(value)
  return report.bytes(value) .. "/s"
end

function report.percent(value)
  return ("%.0f%%"):format(value * 100)
end

local function verdict(target, holds)
  return ("%-10s %s"):format(target, holds and "met" or "MISSED")
end

function report.heading(work, peer)
  print("\n" .. LINE:format(work, "hh", peer, "ratio", "target"))
end

-- A figure beside the peer's. A target is { most = n } for ours over theirs, { least = n } for the
-- same, or { times = n } for theirs over ours. With no `n` the ratio is only shown.
function report.compare(work, show, ours, theirs, target)
  local kind, bound = next(target)
  local ratio, judged = kind == "times" and theirs / ours or ours / theirs, ""
  if bound and kind == "most" then
    judged = verdict("<= " .. bound, ratio <= bound)
  elseif bound then
    judged = verdict(">= " .. bound .. (kind == "times" and "x" or ""), ratio >= bound)
  end
  print(LINE:format(work, show(ours), show(theirs), digits(ratio) .. (kind == "times" and "x" or " "), judged))
end

-- A figure with no peer, and whether it meets its target, if it has one.
function report.alone(work, shown, target, holds)
  print(LINE:format(work, shown, "", "", target and verdict(target, holds) or ""))
end

return report
