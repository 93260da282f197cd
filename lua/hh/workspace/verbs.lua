-- The verbs of `room.sandbox` that move files and commits between the host and the workspace.
local Workspace = require("hh.workspace")
local fiber = require("hh.async.fiber")
local paths = require("hh.util.paths")
local text = require("hh.util.text")

local PROGRESS_SECONDS = 2
local BYTES, LINES = "progress?: fun(bytes: integer, total?: integer)", "given?: { progress?: fun(line: string) }"
local OWNERS = { privileged = true, direct = true }

---Has a member's copy run as them, and tell them how far it is.
---@param call hh.VerbCall
---@param path string
---@param given table
---@return true
local function as_member(call, path, _, given)
  local told = fiber.now()
  given.member = call.by
  function given.progress(bytes, total)
    if fiber.now() - told >= PROGRESS_SECONDS then
      told = fiber.now()
      call.client:notice("info", ("… %s: %s"):format(path, text.copied(bytes, total)))
    end
  end
  return true
end

---@param call hh.VerbCall
---@param given table
---@return true
local function with_lines(call, given)
  function given.progress(line)
    call.client:notice("info", "… " .. line)
  end
  return true
end

---@param describe fun(result: table, values: table): string
---@return function reply that words a success so, and a failure as a sentence
local function saying(describe)
  return function(call, result, problem)
    if not result then
      return nil,
        problem:gsub("^[cnt]%l+ ", function(word)
          return word:gsub("^.", string.upper)
        end) .. "."
    end
    local changed = result.changed and (" The copy may be out of date: %s."):format(result.changed)
    return describe(result, call.values) .. (changed or "")
  end
end

---@param result hh.SurveyedPush
---@param values table
---@return string
local function pushed(result, values)
  return ("Pushed %s to %s."):format(values.path, result.path)
    .. (result.remark and " " .. result.remark or "")
    .. (result.secret[1] and not values.given.private and " --private copies private files too." or "")
    .. (result.ignored[1] and not values.given.clean and " --clean leaves ignored files out." or "")
end

---@param result hh.Pulled
---@return string
local function pulled(result)
  local renamed = " Git's hooks and config in it could run programs here, so their names now end in .from-sandbox."
  local skipped = " Left out, as devices, pipes or links that lead outside: %s."
  return ("Pulled %s (%s) to %s."):format(text.count(result.files, "file"), text.size(result.bytes), result.path)
    .. (result.sanitized and renamed or "")
    .. (result.skipped > 0 and skipped:format(text.list(result.skipped_names, result.skipped)) or "")
end

---@param house hh.House
return function(house)
  local broker, verb = house.broker, house.room.verbs:group("sandbox")

  verb("push", OWNERS, {
    command = "sbx push",
    summary = "Copy a file or folder into the sandbox. --clean leaves out ignored files; --private adds private ones.",
    args = {
      "path: string -- on the host",
      "to?: string -- in the sandbox",
      ("given?: { user?: string, member?: string, clean?: boolean, private?: boolean, %s }"):format(BYTES),
    },
    flags = { ["--clean"] = "clean", ["--private"] = "private" },
    returns = "pushed?: hh.SurveyedPush",
    check = as_member,
    run = function(call, path, to, given)
      return broker:with(function(sandbox)
        return Workspace.of(sandbox):push(call.folder and paths.resolve(path, call.folder) or path, to, given)
      end)
    end,
    reply = saying(pushed),
  })
  verb("pull", OWNERS, {
    command = "sbx pull",
    summary = "Copy a file or folder out of the sandbox. --force lets it replace a file.",
    args = {
      "path: string -- in the sandbox",
      "to?: string -- on the host",
      ("given?: { force?: boolean, %s }"):format(BYTES),
    },
    flags = { ["--force"] = "force" },
    returns = "pulled?: hh.Pulled",
    check = as_member,
    run = function(call, path, to, given)
      given, to = given or {}, (to or call.folder) and paths.resolve(to or "./", call.folder)
      return broker:with(function(sandbox)
        return Workspace.of(sandbox):pull(path, to, { force = given.force, progress = given.progress })
      end)
    end,
    reply = saying(pulled),
  })
  verb("fetch", OWNERS, {
    command = "sbx fetch",
    summary = "Bring the room's git branches and uncommitted work to your repository, as hh-ROOM/*.",
    args = { LINES },
    returns = "fetched?: hh.Fetched",
    check = with_lines,
    run = function(_, given)
      return broker:with(function(sandbox)
        return house.repo:fetch(sandbox, { progress = given and given.progress })
      end)
    end,
    reply = saying(function(fetched)
      return fetched.text or ("Fetched to %s. The room has nothing new."):format(fetched.folder)
    end),
  })
  verb("sync", OWNERS, {
    command = "sbx sync",
    summary = "Bring in the project's new commits and uncommitted work, as host/*.",
    args = { LINES },
    returns = "synced?: { text?: string } -- `text` says what is new, if anything is",
    check = with_lines,
    run = function(_, given)
      return broker:with(function(sandbox)
        return house.repo:sync(sandbox, given)
      end)
    end,
    reply = function(_, synced, problem)
      return synced and (synced.text or "The room has all that the project has."),
        ("Nothing came in: %s."):format(problem)
    end,
  })
end
