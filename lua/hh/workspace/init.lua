-- One sandbox's files and their history. Every sandbox has its own, which ends with it.
local History = require("hh.workspace.history")
local Lock = require("hh.workspace.lock")
local push = require("hh.workspace.files.push")
local transfer = require("hh.workspace.files.transfer")

---@class hh.Workspace
---@field sandbox hh.Sandbox
---@field history hh.History checkpoints, and each task's diff and undo. It copies nothing until it is used
---@field lock hh.WorkspaceLock held by the task that acts in it
local Workspace = {}
Workspace.__index = Workspace

local by_sandbox = setmetatable({}, { __mode = "k" }) ---@type table<hh.Sandbox, hh.Workspace>

---@param sandbox hh.Sandbox one that is starting or running, the first time it is asked for
---@return hh.Workspace the same one at every call
function Workspace.of(sandbox)
  if not by_sandbox[sandbox] then
    local history = History.new(sandbox)
    by_sandbox[sandbox] = setmetatable({ sandbox = sandbox, history = history, lock = Lock.new() }, Workspace)
    sandbox:at_end(function()
      history:close()
    end)
  end
  return by_sandbox[sandbox]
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
