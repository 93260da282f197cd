#!/usr/bin/env -S hh run
-- An evaluation: each task with each profile, in a fork of its sandbox, judged by a command.
-- docs/evaluating.md has the rest.
--
--   evaluate.lua SUITE.lua RESULTS.jsonl
--
-- Run it again to go on after Ctrl-C, and to repeat the trials that ended in an error.
local hh = require("hh")

local suite_file, results_file = ...
local LAUNCH_SECONDS, PROBE_SECONDS, OUTPUT_BYTES = 1800, 15, 4000

local function need(condition, words, ...)
  if not condition then
    io.stderr:write(words:format(...), "\n")
    os.exit(2)
  end
  return condition
end

local function merged(...)
  local all = {}
  for _, one in ipairs({ ... }) do
    for key, value in pairs(one) do
      all[key] = value
    end
  end
  return all
end

-- The suite --------------------------------------------------------------------------------------------------------

local SUITE = { tasks = "table", profiles = "table", sandbox = "table", at_once = "number", timeout = "number" }
local TASK = { name = "string", prompt = "string", check = "string", sandbox = "table", hidden = "table" }

local function verify(given, types, where)
  need(type(given) == "table", "%s must be a table.", where)
  for key in pairs(given) do
    need(types[key], "%s has the unknown key %s. See docs/evaluating.md.", where, key)
  end
  for key, wanted in pairs(types) do
    need(type(given[key]) == wanted, "%s needs `%s`, a %s.", where, key, wanted)
  end
  return given
end

need(results_file, "Usage: evaluate.lua SUITE.lua RESULTS.jsonl")
local loaded, suite = pcall(dofile, suite_file)
need(loaded and type(suite) == "table", "%s", loaded and suite_file .. " must return a table." or suite)
suite = verify(merged({ at_once = 2, timeout = 600 }, suite), SUITE, suite_file)
need(suite.tasks[1] and suite.profiles[1] and suite.sandbox.backend, "The suite needs a task, a profile and a backend.")

-- hh.room would look for a relative path beside this script.
local folder = assert(hh.exec({ "realpath", "--", suite_file })).stdout:match("^(.*/)")
local function beside(path)
  if type(path) == "table" then -- { "folder", clean = true }
    return merged(path, { beside(path[1]) })
  end
  return path and (path:find("^[/~]") and path or folder .. path)
end

local function sandbox_of(task)
  local sandbox = merged(suite.sandbox, task.sandbox)
  sandbox.repo, sandbox.build, sandbox.files = beside(sandbox.repo), beside(sandbox.build), merged(sandbox.files or {})
  for inside, path in pairs(sandbox.files) do
    sandbox.files[inside] = beside(path)
  end
  return sandbox
end

-- One trial --------------------------------------------------------------------------------------------------------

-- Fills in the record. It raises if the trial says nothing of the model's work.
local function attempt(room, agent, task, record)
  assert(room.agents:start(agent, { profile = record.profile, timeout = suite.timeout + 60 }))
  assert(room:grant(agent))
  local done = room:try(agent, task.prompt, { timeout = suite.timeout })
  local _ <close> = hh.defer(function()
    room:drop(done)
  end)
  for _, key in ipairs({ "status", "text", "diff", "files", "tokens", "seconds" }) do
    record[key] = done[key]
  end
  for _, event in ipairs(done.events) do
    if event.kind == "tool" then
      table.insert(record.calls, { tool = event.tool, text = event.text })
    end
  end

  local function need_sandbox()
    local alive, problem = hh.timeout(PROBE_SECONDS, room.tries.exec, room.tries, done, { "true" })
    assert(alive, ("The sandbox is hung or lost: %s %s"):format(problem, done.text))
  end
  for _, try in ipairs(room.tries:list()) do -- a command would wake it, as if nothing had happened
    assert(try.id ~= done.task or try.awake, "The sandbox is hung or lost: " .. done.text)
  end
  need_sandbox()
  for inside, path in pairs(task.hidden) do
    assert(room.tries:exec(done, { "rm", "-rf", "--", inside }, { user = "root", plain = true }))
    assert(room.tries:push(done, beside(path), inside))
  end
  record.output = ""
  local function keep(chunk)
    record.output = (record.output .. chunk):sub(-OUTPUT_BYTES)
  end
  local options = { timeout = suite.timeout, on_stdout = keep, on_stderr = keep }
  local checked, problem = room.tries:exec(done, { "sh", "-c", task.check }, options)
  record.code = checked and checked.code
  if record.code ~= 0 then
    need_sandbox() -- a check that never ends is the agent's failure only if the sandbox is well
    assert(done.status ~= "failed" and done.status ~= "advised", done.text)
    keep(checked and "" or ("\n(the check: %s)"):format(problem))
  end
  record.result = record.code == 0 and "passed" or "failed"
end

-- Calls `fn`, and gives what went wrong, if anything.
local function guarded(seconds, fn, ...)
  local ran, raised, late = pcall(hh.timeout, seconds, fn, ...)
  hh.sleep(0) -- after Ctrl-C this raises again what pcall caught, so an unfinished trial is not recorded
  local problem = ran and late or not ran and raised
  return problem and (tostring(problem):gsub("^[^\n]-%.lua:%d+: ", ""))
end

-- Prepares a task's sandbox once, and runs each of its trials in a fork. `on_record` gets each as it ends.
local function run_trials(task, trials, at_once, on_record)
  local function record_of(trial)
    return merged(trial.id, { calls = {}, tokens = 0, seconds = 0, result = "error" })
  end
  local left = merged(trials)
  local problem = guarded(LAUNCH_SECONDS + #trials * (LAUNCH_SECONDS + 2 * suite.timeout), function()
    local room <close> = hh.room({ sandbox = merged(sandbox_of(task), { forks = at_once }) })
    hh.parallel(trials, function(trial)
      local record = record_of(trial)
      record.error = guarded(LAUNCH_SECONDS + 2 * suite.timeout, attempt, room, "worker" .. trial.number, task, record)
      left[trial.number] = nil
      on_record(trial, record)
    end, at_once)
    room.sandbox:stop({ discard = true }) -- or closing the room would fetch to the task's `repo`
  end)
  for _, trial in pairs(left) do
    on_record(trial, merged(record_of(trial), { error = problem }))
  end
end

-- All of them ------------------------------------------------------------------------------------------------------

local function key_of(id)
  return hh.json.encode({ id.task, id.profile, id.prompt, id.check })
end

local results <close>, unopened = io.open(results_file, "a+")
need(results, "%s", unopened)
local records, ending = {}, "\n"
for line in results:lines("L") do
  local record = hh.json.decode(line) -- or a crash cut it short
  if type(record) == "table" and record.result then
    records[key_of(record)] = record
  end
  ending = line:sub(-1)
end
results:write(ending == "\n" and "" or "\n")

local trials, pending, names, unfinished = {}, {}, {}, 0
for number, given in ipairs(suite.tasks) do
  local task = type(given) == "table" and merged({ sandbox = {}, hidden = {} }, given)
  verify(task, TASK, ("%s: task %d"):format(suite_file, number))
  need(not names[task.name], "%s: two tasks are named %s.", suite_file, task.name)
  names[task.name] = true
  for _, path in pairs(task.hidden) do -- now, and not once the agent has spent its tokens
    local file <close>, problem = io.open((beside(path):gsub("^~/", { ["~/"] = os.getenv("HOME") .. "/" })))
    need(file, "%s: task %s has a `hidden` file that cannot be read: %s", suite_file, task.name, problem)
  end
  local batch = { task = task, trials = {} }
  for _, profile in ipairs(suite.profiles) do
    local trial = { id = { task = task.name, profile = profile, prompt = task.prompt, check = task.check } }
    trial.record = records[key_of(trial.id)]
    table.insert(trials, trial)
    if not trial.record or trial.record.result == "error" then
      table.insert(batch.trials, trial)
      trial.number, unfinished = #batch.trials, unfinished + 1
    end
  end
  pending[#pending + 1] = batch.trials[1] and batch
end

local finished = #trials - unfinished
io.stderr:write(("%d of %d trials to run, %d at a time.\n"):format(unfinished, #trials, suite.at_once // 1))
local function on_record(trial, record)
  assert(results:write(hh.json.encode(record), "\n"))
  assert(results:flush())
  trial.record, finished = record, finished + 1
  -- An error may quote the sandbox, whose bytes must not reach a terminal.
  local note = record.error and record.error:gsub("[^ -~]+", " ") or ("%.0f s"):format(record.seconds)
  note = #note > 300 and note:sub(1, 150) .. " … " .. note:sub(-150) or note -- the cure comes last
  io.stderr:write(
    ("[%d/%d] %s, %s: %s (%s)\n"):format(finished, #trials, record.task, record.profile, record.result, note)
  )
end
local each = math.floor(math.max(1, math.min(suite.at_once, #suite.profiles)))
hh.parallel(pending, function(batch)
  run_trials(batch.task, batch.trials, each, on_record)
end, math.max(1, suite.at_once // each))

local ROW, errors = "%-20s %7s %7s %7s %7s %10s %8s", 0
print(ROW:format("PROFILE", "PASSED", "FAILED", "ERRORS", "CALLS", "TOKENS", "SECONDS"))
for _, profile in ipairs(suite.profiles) do
  local sum = { passed = 0, failed = 0, error = 0, calls = 0, tokens = 0, seconds = 0 }
  for _, trial in ipairs(trials) do
    local record = trial.record
    if record.profile == profile then
      sum[record.result], sum.calls = sum[record.result] + 1, sum.calls + #record.calls
      sum.tokens, sum.seconds = sum.tokens + record.tokens, sum.seconds + record.seconds
    end
  end
  print(ROW:format(profile, sum.passed, sum.failed, sum.error, sum.calls, sum.tokens, ("%.0f"):format(sum.seconds)))
  errors = errors + sum.error
end
return errors == 0
