-- One sandbox's files and their history. Every sandbox has its own, which ends with it.
local History = require("hh.workspace.history")
local Lock = require("hh.workspace.lock")
local describe = require("hh.workspace.history.describe")
local fiber = require("hh.async.fiber")
local follow = require("hh.workspace.history.follow")
local merge = require("hh.workspace.history.edits.merge")
local push = require("hh.workspace.files.push")
local restore = require("hh.workspace.history.edits.restore")
local transfer = require("hh.workspace.files.transfer")

local PARTING_SECONDS = 0.5

---@class hh.Workspace
---@field sandbox hh.Sandbox
---@field history hh.History checkpoints, and each task's diff and undo. It copies nothing until it is used
---@field lock hh.WorkspaceLock held by the task that acts in it
---@field private copying? hh.Fiber
local Workspace = {}
Workspace.__index = Workspace

local by_sandbox = setmetatable({}, { __mode = "k" }) ---@type table<hh.Sandbox, hh.Workspace>

---@param sandbox hh.Sandbox one that is starting or running, the first time it is asked for
---@return hh.Workspace the same one at every call
function Workspace.of(sandbox)
  if not by_sandbox[sandbox] then
    local history = History.new(sandbox)
    by_sandbox[sandbox] = setmetatable({ sandbox = sandbox, history = history, lock = Lock.new() }, Workspace)
    history.events:on("finished", function(result)
      sandbox.room:notice(result.left[1] and "warn" or "info", describe.finished(result))
    end)
    sandbox:at_end(function()
      history:close()
    end)
  end
  return by_sandbox[sandbox]
end

---Has a durable history follow the workspace from now on. Only the first call that does anything counts.
---@param is_needed? boolean a task may come, so even one that is not durable takes its first copy
function Workspace:start_history(is_needed)
  local history, sandbox = self.history, self.sandbox
  if history.folder and not self.copying then
    self.copying = sandbox.scope:spawn(follow, history, function(problem)
      local words = "hh cannot keep a copy of the workspace, so it would be lost with its sandbox: %s."
      sandbox.room:tell_owner("warn", words:format(problem))
    end)
  elseif is_needed and not self.copying then
    self.copying = sandbox.scope:spawn(history.checkpoint, history, {})
  end
end

---Adds the last edits to a durable history before the sandbox stops, if that is quick.
function Workspace:save_history()
  local history = self.history
  if history.folder and history.base and (history.stirred or next(history.tree.touched)) then
    fiber.timeout(PARTING_SECONDS, history.checkpoint, history, {})
  end
end

---Makes a new sandbox's workspace what its durable history last saw.
---@return string|false|nil remark for the owner, perhaps empty; false if the history has no whole copy
---@return string? problem
function Workspace:restore()
  local history = self.history
  local has_copy = history:locked(function()
    return history.base
  end)
  if not has_copy then
    return false
  end
  local result, problem = history:checkpoint({ raw = true }, function(files)
    return restore(history, files)
  end)
  return result and (describe.left("Not brought back", result.left) or ""), problem
end

---What `merge` would do now.
---@param fork hh.Workspace
---@param options? hh.MergeOptions
---@return hh.Merge?
---@return string? problem
function Workspace:plan_merge(fork, options)
  return merge.run(fork.history, self.history, self.history, options or {}, true)
end

---Takes a fork's changes in, and keeps what has been done here since. On a conflict it changes nothing.
---@param fork hh.Workspace
---@param options hh.MergeOptions
---@return hh.Merge?
---@return string? problem
function Workspace:merge(fork, options)
  return merge.run(fork.history, self.history, self.history, options)
end

---For a fork: takes in what has been done in its parent since, with marks where that conflicts.
---@param parent hh.Workspace
---@return hh.Merge?
---@return string? problem
function Workspace:catch_up(parent)
  return merge.run(self.history, parent.history, self.history, { marks = true })
end

---Copies a file or folder in. A folder's private files stay behind, unless `options` ask for them.
---@param from string on the host
---@param to? string absolute, or relative to the workspace, which is the default
---@param options? hh.PushOptions
---@return hh.SurveyedPush?
---@return string? problem
function Workspace:push(from, to, options)
  return push(self.sandbox, from, to, options)
end

---Copies a file or folder out.
---@param from string absolute, or relative to the workspace
---@param to? string on the host; the current folder by default
---@param options? hh.TransferOptions
---@return hh.Pulled?
---@return string? problem
function Workspace:pull(from, to, options)
  return transfer.pull(self.sandbox, from, to, options)
end

return Workspace
