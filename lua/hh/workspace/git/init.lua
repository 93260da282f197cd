-- The room's project: what a new sandbox gets from the host (`sandbox.repo` and `sandbox.files`), the sync that
-- brings it more, and the fetch that brings work back. The sandbox is reached only through its link.
local Authors = require("hh.workspace.git.authors")
local Checkout = require("hh.workspace.git.checkout")
local Mutex = require("hh.async.mutex")
local Pair = require("hh.workspace.git.pair")
local Workspace = require("hh.workspace")
local clone = require("hh.workspace.git.inward.clone")
local fetch = require("hh.workspace.git.outward.fetch")
local fiber = require("hh.async.fiber")
local inside = require("hh.workspace.git.inside")
local push = require("hh.workspace.files.push")
local sync = require("hh.workspace.git.inward.sync")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local PROGRESS_SECONDS, ASK_SECONDS = 2, 30

---@class hh.Repo
---@field authors hh.Authors
---@field private room hh.Room
---@field private busy hh.Mutex held during a fetch or a sync
local Repo = {}
Repo.__index = Repo

---@param room hh.Room
---@param terminals hh.Terminals
---@return hh.Repo
function Repo.new(room, terminals)
  return setmetatable({
    room = room,
    authors = Authors.new(room, terminals),
    busy = Mutex.new(),
  }, Repo)
end

---@param tell? fun(line: string)
---@return fun(line: string) passes a line on now and then, and none while the work is still quick
local function paced(tell)
  local last = fiber.now()
  return function(line)
    if tell and fiber.now() - last >= PROGRESS_SECONDS then
      last = fiber.now()
      tell(line)
    end
  end
end

---@param sandbox hh.Sandbox
---@param source { [1]: string, clean?: boolean, private?: boolean }
---@param to string
---@param progress fun(line: string)
---@return hh.SurveyedPush?
---@return string? problem
local function copy(sandbox, source, to, progress)
  return push(sandbox, source[1], to, {
    clean = source.clean,
    private = source.private,
    progress = function(bytes, total)
      progress(("%s: %s"):format(source[1], text.copied(bytes, total)))
    end,
  })
end

---Makes the workspace a clone of a folder's repository, or a copy of a folder that has none.
---@param sandbox hh.Sandbox
---@param folder string
---@param progress fun(line: string)
---@return string? problem
function Repo:bring(sandbox, folder, progress)
  local room = self.room
  local pair <close>, problem = Pair.open(sandbox, folder, progress)
  if problem then
    return problem
  elseif not pair then
    room:notice("info", ("Copying %s, which git does not track…"):format(folder))
    local pushed, cause = copy(sandbox, { folder .. "/.", clean = true }, ".", progress)
    if pushed and pushed.remark then
      room:tell_owner("info", pushed.remark .. " /sbx push copies any that you name.")
    end
    return cause
  elseif (sandbox:exec({ "test", "-e", ".git" }) or {}).code == 0 then
    return room:tell_owner("warn", ("The workspace is a repository already, so %s was not cloned."):format(folder))
  end
  local checkout = pair.checkout
  local _, branch = checkout:head()
  local whole = checkout.top ~= uv.fs_realpath(folder) and "the whole of " or ""
  local at = branch and "on " .. text.brief(branch:gsub("^refs/heads/", ""), 100) or "at its detached HEAD"
  room:notice("info", ("Cloning %s%s, %s, without its ignored files…"):format(whole, checkout.top, at))
  local lines, cause = fiber.spawn(clone.run, pair):join()
  for _, line in ipairs(lines or {}) do
    room:tell_owner("warn", line)
  end
  return cause
end

---Gives a new sandbox the room file's repository, then its files.
---@param sandbox hh.Sandbox
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function Repo:copy_in(sandbox, context)
  local config, progress = self.room.config.sandbox, paced(context.progress)
  local problem = config.repo and self:bring(sandbox, config.repo, progress)
  if problem then
    return nil, ("cannot bring %s in: %s"):format(config.repo, problem)
  end
  for _, target in ipairs(tables.keys(config.files)) do
    local source = config.files[target]
    source = type(source) == "table" and source or { source }
    local pushed, cause = copy(sandbox, source, target, progress)
    if not pushed then
      return nil, ("sandbox.files: %s"):format(cause)
    elseif pushed.remark then
      local cure = (pushed.secret[1] and not source.private and " { PATH, private = true } copies private files." or "")
        .. (pushed.ignored[1] and not source.clean and " { PATH, clean = true } leaves ignored files out." or "")
      self.room:tell_owner(
        source.clean and "info" or "warn",
        ("sandbox.files, %s: %s%s"):format(target, pushed.remark, cure)
      )
    end
  end
  return true
end

---Does a fetch or a sync, one at a time.
---@private
---@generic T
---@param sandbox hh.Sandbox
---@param progress? fun(line: string)
---@param verb "fetch to"|"sync from"
---@param run fun(pair: hh.Pair): T?, string?
---@return T?
---@return string? problem
---@return string? code
function Repo:exchange(sandbox, progress, verb, run)
  local folder, cure = self.room.config.sandbox.repo, verb == "fetch to" and "/sbx pull" or "/sbx push"
  if not folder then
    return nil, ("this room has no repository to %s. Open it with `hh DIR`, or use %s"):format(verb, cure), "ENOENT"
  end
  local _ <close> = self.busy:lock()
  local pair <close>, problem = Pair.open(sandbox, folder, paced(progress))
  if not (pair or problem) then
    return nil, ("%s is no git repository, so there is nothing to %s. Use %s"):format(folder, verb, cure), "ENOENT"
  end
  local result
  if pair then
    result, problem = fiber.spawn(run, pair):join()
  end
  return result, problem and ("cannot %s %s: %s"):format(verb, folder, problem)
end

---Brings the sandbox's git work to refs/remotes/hh-ROOM/ in the room's repository.
---@param sandbox hh.Sandbox
---@param options? { progress?: fun(line: string), only_clone?: boolean }
---@return hh.Fetched?
---@return string? problem
---@return string? code "ENOENT" if there is no repository to fetch to
function Repo:fetch(sandbox, options)
  options = options or {}
  return self:exchange(sandbox, options.progress, "fetch to", function(pair)
    return fetch(pair, options.only_clone)
  end)
end

---Brings the project's branches and uncommitted work to refs/remotes/host/ in the sandbox, whose own branch moves
---forward if that loses nothing.
---@param sandbox hh.Sandbox
---@param options? { progress?: fun(line: string) }
---@return { text: string? }?
---@return string? problem
---@return string? code "ENOENT" if there is no repository to sync from
function Repo:sync(sandbox, options)
  return self:exchange(sandbox, options and options.progress, "sync from", function(pair)
    local _ <close> = Workspace.of(sandbox).history:set_apart()
    local lines, problem = sync.run(pair)
    return lines and { text = lines[1] and table.concat(lines, "\n") }, problem
  end)
end

---It needs no sandbox, so it can be asked while one starts.
---@param notes table? that sandbox's
---@return boolean whether the project is as it was at its last sync
function Repo:is_synced(notes)
  local folder, known = self.room.config.sandbox.repo, Pair.notes(notes or {}, "")
  if not (folder and known) then
    return false
  end
  local checkout <close> = Checkout.find(folder)
  return checkout ~= nil and sync.is_needless(checkout, known)
end

---@param sandbox hh.Sandbox
---@return boolean whether its workspace is known to be a clone of the room's repository
function Repo:has_cloned(sandbox)
  return (Pair.notes(sandbox.notes, "") or {}).source ~= nil
end

---@param fetched hh.Fetched
---@return string[] what stayed behind
local function left_by(fetched)
  return tables.join(fetched.left, table.unpack(tables.map(fetched.nested, left_by)))
end

---The fetch from a sandbox that is about to stop.
---@param sandbox hh.Sandbox?
---@return string? words for the owner
---@return boolean? failed wholly or in part
---@return string[]? left phrases for the git work that did not come home; nil if nothing was fetched
function Repo:parting_fetch(sandbox)
  if not (sandbox and (self.room.config.sandbox.repo or self:has_cloned(sandbox))) then
    return nil
  end
  local function progress(line)
    self.room:tell_owner("info", "… Fetching: " .. line)
  end
  local fetched, problem, code = self:fetch(sandbox, { progress = progress, only_clone = true })
  if fetched then
    local left = left_by(fetched)
    return fetched.text, left[1] ~= nil, left
  elseif code and not self:has_cloned(sandbox) then
    local source = inside.run(sandbox, 'enter "$1" && mark', { sandbox.workspace }, { timeout = ASK_SECONDS })
    if (source or "") == "" then -- one without notes may still be a clone
      return nil
    end
  end
  local words = code and "Nothing was fetched: " .. problem or tostring(problem):gsub("^c", "C")
  return words .. ".", true
end

return Repo
