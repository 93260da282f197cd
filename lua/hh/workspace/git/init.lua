-- The room's project: what a new sandbox gets from the host (`sandbox.repo` and `sandbox.files`), and the
-- fetch that brings work back. The sandbox is reached only through its link, so any backend will do.
local Authors = require("hh.workspace.git.authors")
local Checkout = require("hh.workspace.git.checkout")
local Mutex = require("hh.async.mutex")
local clone = require("hh.workspace.git.clone")
local fetch = require("hh.workspace.git.fetch")
local fiber = require("hh.async.fiber")
local push = require("hh.workspace.files.push")
local refs = require("hh.workspace.git.refs")
local summary = require("hh.workspace.git.summary")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local PROGRESS_SECONDS = 2

---What is known of one clone.
---@class hh.CloneNotes
---@field tree? string the working tree that went in
---@field dirty? boolean that was not the last commit's
---@field source? string the mark that the clone carries
---@field fetched table<string, string> commits by name

---@class hh.Repo
---@field authors hh.Authors
---@field private room hh.Room
---@field private fetching hh.Mutex
local Repo = {}
Repo.__index = Repo

---@param room hh.Room
---@param terminals hh.Terminals
---@return hh.Repo
function Repo.new(room, terminals)
  return setmetatable({
    room = room,
    authors = Authors.new(room, terminals),
    fetching = Mutex.new(),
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
---@return table<string, hh.CloneNotes> by each one's path in the project, which is "." for the project itself
local function clones_in(sandbox)
  sandbox.notes.git = sandbox.notes.git or { version = 1, clones = {} }
  return sandbox.notes.git.clones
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
  local checkout, problem = Checkout.find(folder)
  if problem then
    return problem
  elseif not checkout then
    room:notice("info", ("Copying %s, which git does not track…"):format(folder))
    local pushed, cause = copy(sandbox, { folder .. "/.", clean = true }, ".", progress)
    if pushed and pushed.remark then
      room:tell_owner("info", pushed.remark .. " /sbx push copies any that you name.")
    end
    return cause
  elseif (sandbox:exec({ "test", "-e", ".git" }) or {}).code == 0 then
    return room:tell_owner("warn", ("The workspace is a repository already, so %s was not cloned."):format(folder))
  end
  local _, branch = checkout:head()
  local whole = checkout.top ~= uv.fs_realpath(folder) and "the whole of " or ""
  local at = branch and "on " .. text.brief(branch:gsub("^refs/heads/", ""), 100) or "at its detached HEAD"
  room:notice("info", ("Cloning %s%s, %s, without its ignored files…"):format(whole, checkout.top, at))
  local job = { sandbox = sandbox, progress = progress, notes = {}, clones = clones_in(sandbox) }
  problem = fiber.spawn(clone.run, job, checkout):join()
  sandbox:save_notes()
  for _, note in ipairs(problem and {} or job.notes) do
    room:tell_owner("warn", note)
  end
  return problem
end

---Gives a new sandbox the room file's repository, then its files.
---@param sandbox hh.Sandbox
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function Repo:furnish(sandbox, context)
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

---Fetches one repository, and those inside it.
---@private
---@param job hh.Fetching
---@return hh.Fetched?
---@return string? problem
function Repo:fetch_one(job)
  local checkout, clones = job.checkout, clones_in(job.sandbox)
  local git, top, key = checkout.git, checkout.top, job.place:sub(#job.sandbox.workspace + 2):gsub("^$", ".")
  local known = clones[key] or { fetched = {} }
  local surveying <close> = fiber.spawn(function()
    return checkout:head(), checkout:nested()
  end)
  local offer, problem = fetch.objects(tables.merge(job, { tree = known.tree, source = known.source }))
  if not offer then
    return nil, problem
  end
  local reading <close> = fiber.spawn(function()
    return offer.wip and git:run({ "rev-parse", offer.wip .. "^{tree}" })
  end)
  -- A git that is killed while it changes refs leaves their locks behind.
  local fetched, cause = fiber.shield(refs.record, git, refs.remote(self.room.name), offer, known.fetched)
  if not fetched then
    return nil, cause
  elseif fetched.wip then
    fetched.wip.untouched = reading:join() == known.tree
  end
  clones[key] = known
  job.sandbox:save_notes()
  fetched.folder, fetched.warnings, fetched.nested = top, offer.warnings, {}
  local commit, inner, _, unlisted = surveying:join()
  fetched.warnings[#fetched.warnings + 1] = unlisted and ("Submodules were NOT fetched: %s."):format(unlisted)
  fetched.dirty, fetched.unborn = known.dirty == true, not commit
  for _, path in ipairs(inner) do
    local nested, fault = Checkout.find(top .. "/" .. path)
    if nested then
      fetched.nested[#fetched.nested + 1], fault =
        self:fetch_one(tables.merge(job, { checkout = nested, place = job.place .. "/" .. path }))
    end
    fetched.warnings[#fetched.warnings + 1] = fault and ("%s was NOT fetched: %s."):format(text.brief(path, 200), fault)
  end
  return fetched
end

---Brings the sandbox's branches and uncommitted work to refs/remotes/hh-ROOM/ in the room's repository.
---@param sandbox hh.Sandbox
---@param options? { progress?: fun(line: string), only_clone?: boolean }
---@return hh.Fetched?
---@return string? problem
---@return string? code "ENOENT" if there is no repository to fetch to
function Repo:fetch(sandbox, options)
  options = options or {}
  local folder = self.room.config.sandbox.repo
  if not folder then
    return nil, "this room has no repository to fetch to. Open it with `hh DIR`, or use /sbx pull", "ENOENT"
  end
  local _ <close> = self.fetching:lock()
  local checkout, problem = Checkout.find(folder)
  if not (checkout or problem) then
    return nil, ("%s is no git repository, so there is nowhere to fetch to. Use /sbx pull"):format(folder), "ENOENT"
  elseif checkout then
    local job = { sandbox = sandbox, checkout = checkout, place = sandbox.workspace }
    job.progress, job.only_clone = paced(options.progress), options.only_clone
    local fetched, cause = self:fetch_one(job)
    if fetched then
      return tables.merge(fetched, { text = summary.of(fetched) })
    end
    problem = cause
  end
  return nil, ("cannot fetch to %s: %s"):format(folder, problem)
end

---@param sandbox hh.Sandbox
---@return boolean whether this room cloned a repository into it
function Repo:has_cloned(sandbox)
  return tables.at(sandbox.notes, "git", "clones", ".", "source") ~= nil
end

---Brings the project's branches and uncommitted work to refs/remotes/host/ in the sandbox.
---@param sandbox hh.Sandbox
---@param options? { progress?: fun(line: string) }
---@return { text: string? }?
---@return string? problem
---@return string? code "ENOENT" if there is no repository to sync from
function Repo:sync(sandbox, options)
  local folder = self.room.config.sandbox.repo
  local _ <close> = self.fetching:lock()
  local checkout, problem
  if folder then
    checkout, problem = Checkout.find(folder)
  end
  if not checkout then
    return nil, problem or "this room has no repository to sync from. Use /sbx push", not problem and "ENOENT" or nil
  end
  local job = { sandbox = sandbox, progress = paced(options and options.progress), clones = clones_in(sandbox) }
  local said, cause = clone.update(job, checkout)
  return said and { text = said ~= "" and said or nil }, cause and ("cannot sync from %s: %s"):format(folder, cause)
end

---@param fetched hh.Fetched
---@return string[] what stayed behind
local function left_by(fetched)
  return tables.join(fetched.warnings, table.unpack(tables.map(fetched.nested, left_by)))
end

---The fetch from a sandbox that is about to stop.
---@param sandbox hh.Sandbox?
---@return string? words for the owner
---@return boolean? failed wholly or in part
---@return string[]? left phrases for the git work that did not come home; nil if no fetch ran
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
    return nil
  end
  local words = code and "Nothing was fetched: " .. problem or tostring(problem):gsub("^c", "C")
  return words .. ".", true, { "all git work since the last fetch" }
end

return Repo
