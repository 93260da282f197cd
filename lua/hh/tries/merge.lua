-- Merging a try: the check, the policy, the three-way merge itself, and what the room is then told and offered.
local Workspace = require("hh.workspace")
local describe = require("hh.workspace.history.describe")
local fiber = require("hh.async.fiber")
local leftovers = require("hh.tries.leftovers")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local words = require("hh.tries.words")

local PLANS = 3 -- where people keep editing the same files, and nobody has to be asked again
local ANSWER_SECONDS, SHOWN_BYTES = 15 * 60, 256 * 1024

---@class hh.MergeResult
---@field task integer the try
---@field merged boolean false after a conflict, and then nothing has changed
---@field files string[]
---@field conflicts { path: string, reason: string }[]
---@field left string[] what it did not bring, in words
---@field branch? string which has the try's commits
---@field text string all that, for a person

---@class hh.TryMerge
---@field tries hh.Tries
---@field try hh.Try
---@field member hh.Member
---@field paths? string[]
---@field marks? boolean
---@field from hh.Workspace
---@field into hh.Workspace

---@param try hh.Try
---@param paths string[]
---@param marks boolean
---@return table fields for the `merge` hook
local function request_of(try, paths, marks)
  return { task = try.id, agent = try.notes.agent, paths = paths, check = try.notes.check, marks = marks }
end

---Asks the policy about the try as it last stood, so that a watcher whom it refuses wakes no fork and runs no check.
---@param job hh.TryMerge
---@return string? reason
local function early_refusal(job)
  local room = job.tries.room
  local history, problem, held = job.try:history()
  local _ <close> = held
  local diff ---@type hh.Diff?
  if history then
    diff, problem = history:diff_all(job.paths)
  end
  if not diff then
    return problem
  end
  local decision = room:consult("merge", job.member, request_of(job.try, tables.pluck(diff.files, "path"), false))
  if not decision.verdict then
    room.events:emit("decision", room.policy:remember(decision))
    return decision.reason or "the policy refuses it"
  end
end

---A right may have been taken back while the merge waited for the workspace.
---@param job hh.TryMerge
---@param plan table
---@param first hh.Decision which allowed it
---@return string? reason
local function late_refusal(job, plan, first)
  local room, request = job.tries.room, request_of(job.try, plan.paths, plan.conflicts[1] ~= nil)
  request.approved, request.approvers = first.answer, first.approvers
  local decision = room:consult("merge", job.member, request)
  if not (decision.verdict == true or decision.verdict and first.answer) then
    room.events:emit("decision", room.policy:remember(tables.merge(decision, { verdict = false })))
    return decision.reason or "the policy no longer allows it"
  end
end

---Puts one exact diff to the policy.
---@param job hh.TryMerge
---@param plan table
---@return boolean allowed
---@return string? reason
---@return hh.Decision
local function judge(job, plan)
  local room, try = job.tries.room, job.try
  local request = request_of(try, plan.paths, plan.conflicts[1] ~= nil)
  return room:decide("merge", job.member, request, function(options)
    local checked = try.notes.check and (" Its check %s."):format(words.check(try.notes.check)) or ""
    local is_whole = #plan.patch <= SHOWN_BYTES
    local question = ("Let %s merge %s's try %d (%s)?%s"):format(
      job.member.name,
      request.agent,
      try.id,
      describe.counts(#plan.paths, plan),
      checked
    )
    local more = { timeout = ANSWER_SECONDS, patient = true, diff = is_whole and text.visible(plan.patch) or nil }
    return room:ask(
      question .. (is_whole and "" or (" /diff %d shows it."):format(try.id)),
      tables.merge(options, more)
    )
  end)
end

---Waits for the task that is at work in the workspace, so that neither's diff holds the other's lines.
---@param job hh.TryMerge
local function lock_workspace(job)
  job.into.lock:take(job, function(ahead)
    if ahead.id then
      job.member:notice("info", ("The merge waits for task %d, which is at work in the workspace."):format(ahead.id))
    end
  end)
end

---@param job hh.TryMerge
---@return table? outcome as `Workspace:merge` gives it
---@return string? problem
local function carry_out(job)
  local try, options = job.try, { paths = job.paths, marks = job.marks }
  for attempt = 1, PLANS do
    local panicked = fiber.race(function()
      try:check(job.from.sandbox)
    end, function()
      return job.tries.room.events:wait("panic") -- the check runs what the agent wrote
    end)
    if panicked then
      return nil, "/panic stopped its check"
    end
    local plan, problem = job.into:plan_merge(job.from, options)
    if not plan or plan.conflicts[1] and not job.marks then
      return plan, problem
    elseif not (plan.paths[1] or plan.commits) and job.paths then
      return nil, "it has nothing to bring at those paths"
    end
    local allowed, reason, decision = judge(job, plan)
    if not allowed then
      return nil, reason
    end
    local _ <close> = fiber.defer(function()
      job.into.lock:release(job)
    end)
    lock_workspace(job)
    reason = late_refusal(job, plan, decision)
    if reason then
      return nil, reason
    end
    local about = { task = try.id, agent = try.notes.agent, branch = "try-" .. try.id, expect = plan.id }
    local outcome, failure = job.into:merge(job.from, tables.merge(options, about))
    local now = not outcome and job.into:plan_merge(job.from, options)
    if not now or now.id == plan.id then
      return outcome, failure
    elseif decision.answer or attempt == PLANS then
      local stale = decision.answer and ", and a yes holds for one diff only" or ""
      return nil, ("its diff has changed meanwhile%s. /merge %d tries again"):format(stale, try.id)
    end
  end
end

---@param job hh.TryMerge
---@param result hh.MergeResult
local function offer_cures(job, result)
  local id = job.try.id
  local marks, update = ("/merge %d marks"):format(id), ("/try %d update"):format(id)
  local said = "Try %d conflicts with the workspace, so nothing was merged: %s.\n"
    .. "%s merges it with conflict marks, and %s has %s bring it up to date."
  result.text = said:format(id, words.files(result.conflicts), marks, update, job.try.notes.agent)
  local actions = {
    { key = "m", label = "merge with conflict marks", command = marks },
    { key = "u", label = "have the agent update it", command = update },
  }
  job.tries.room:notice("warn", result.text, { actions = actions })
end

---@param job hh.TryMerge
local function offer_drop(job)
  local rivals = tables.map(job.tries.all, function(other)
    return other.notes.group == job.try.notes.group and other.id or nil
  end)
  if rivals[1] then
    local command = "/drop " .. table.concat(rivals, " ")
    local said = ("%s deletes the %s left."):format(command, rivals[2] and "tries that are" or "try that is")
    job.tries.room:notice("info", said, { actions = { { key = "d", label = "drop", command = command } } })
  end
end

---@param job hh.TryMerge
---@param outcome table
---@param result hh.MergeResult
local function announce(job, outcome, result)
  local try, room = job.try, job.tries.room
  local counts = describe.counts(#outcome.paths, outcome)
  local deed = ("%s merged %s's try %d: %s"):format(job.member.name, try.notes.agent, try.id, counts)
  result.text = table.concat(
    tables.join(
      { deed .. (outcome.paths[1] and (" · /diff %d · /undo %d"):format(try.id, try.id) or ".") },
      { outcome.branch and ("Its commits are on the branch %s."):format(outcome.branch) },
      { result.conflicts[1] and ("To resolve by hand: %s."):format(words.files(result.conflicts)) },
      { result.left[1] and ("It did not bring %s."):format(table.concat(result.left, "; nor ")) }
    ),
    "\n"
  )
  room:notice("info", result.text, { task = try.id, undone = false })
  local main = job.tries.agents.bridges[try.notes.agent]
  if main then
    main.memory:tell(("%s. That try's task was: %s"):format(deed, try.notes.text))
  end
end

---@param job hh.TryMerge
---@return hh.MergeResult?
---@return string? problem
local function wake_and_merge(job)
  local try, refusal = job.try, not job.member:has("drive") and early_refusal(job)
  if refusal then
    return nil, refusal
  end
  local hold <close>, asleep = try.fork:hold(true)
  local parent = job.tries.broker:current()
  if not (hold and parent) then
    return nil, asleep or "no sandbox is running"
  end
  job.from, job.into = Workspace.of(hold.sandbox), Workspace.of(parent)
  local outcome, problem = carry_out(job)
  if not outcome then
    return nil, problem
  end
  local result =
    { task = try.id, merged = outcome.merged == true, conflicts = outcome.conflicts, files = {}, left = {} }
  if not result.merged then
    offer_cures(job, result)
    return result
  end
  result.files, result.branch, try.notes.merged = outcome.paths, outcome.branch, not job.paths or nil
  try:changed()
  local left = job.paths and outcome.left or leftovers.ignored(job.from, try.notes.made, outcome.left)
  result.left =
    tables.join({ left[1] and words.files(left) }, leftovers.of(job.from.sandbox, job.into.sandbox, try.notes.made))
  announce(job, outcome, result)
  return result
end

---Takes a try's changes into the workspace. The try is deleted if the workspace then has all of it.
---@param tries hh.Tries
---@param member hh.Member
---@param id integer
---@param given { paths?: string[], marks?: boolean }
---@return hh.MergeResult?
---@return string? problem
return function(tries, member, id, given)
  local try, problem = tries:find(member, id)
  if not try then
    return nil, problem
  elseif try.busy or try:is_at_work() then
    return nil, ("Try %d is %s. Merge it when that is over."):format(try.id, try.busy or "still at work")
  elseif member.watch_only then
    return nil, "A watch link cannot merge."
  elseif try:undone_refusal() then
    return nil, try:undone_refusal()
  end
  local job = tables.merge(given, { tries = tries, try = try, member = member })
  local result
  do
    try.busy = "being merged"
    local _ <close> = fiber.defer(function()
      try.busy = nil
      try:changed()
    end)
    result, problem = wake_and_merge(job)
  end
  if not result then
    return nil, ("Try %d was not merged: %s."):format(try.id, problem)
  elseif result.merged and not given.paths then
    if not (result.left[1] or result.conflicts[1] or try.fork.holders > 0) then
      try:delete("it was merged")
    end
    offer_drop(job)
  end
  return result
end
