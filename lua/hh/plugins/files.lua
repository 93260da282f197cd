-- Moving files: /files for drivers, and /sbx push, /sbx pull and /sbx fetch for the owner.
local hh = require("hh")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PROGRESS_SECONDS = 2
local NO_SANDBOX = "No sandbox is running. /sbx podman starts one."

---@param call hh.Call
---@return string?
---@return string? problem
local function files(call)
  local door, member = call.room.guests:directions(), call.member
  if call.client.browser then
    return "Drivers drop a file on the page to upload it. The Files button uploads and downloads."
  elseif not door then
    return nil, "This room has no ssh door. The owner can use /sbx push and /sbx pull."
  elseif not member:has("drive") then
    return nil, "Only drivers can move files. /drive asks the owner."
  end
  local place = ("%s@%s"):format(member.name, door.host:find(":") and "[" .. door.host .. "]" or door.host)
  local login = "Log in with your key."
  if not member.proven then
    local token, seconds = call.room.guests:token(member)
    call.result.token, login = token, ("Password, for %g minutes: %s"):format(seconds / 60, token)
  end
  return table.concat({
    ("scp -P %d FILE %s:"):format(door.port, place),
    ("sftp -P %d %s"):format(door.port, place),
    ("git clone ssh://%s:%d/workspace"):format(place, door.port),
    login,
  }, "\n")
end

---@param call hh.Call
---@param verb "push"|"pull"
---@param args string[]
---@param options table
---@return any result
---@return string? problem
local function copy(call, verb, args, options)
  local sandbox, told = call.room.sandbox, hh.now()
  if #args < 1 or #args > 2 then
    return nil, call.usage .. ". Quote a path that has spaces."
  elseif not sandbox:facts() then
    return nil, NO_SANDBOX
  end
  function options.progress(bytes, total)
    if hh.now() - told >= PROGRESS_SECONDS then
      told = hh.now()
      call.client:notice("info", ("… %s: %s"):format(args[1], text.copied(bytes, total)))
    end
  end
  local result, problem = sandbox[verb](sandbox, args[1], args[2], options)
  return result, problem and problem:gsub("^c", "C") .. "."
end

---@param result hh.Pushed|hh.Pulled
---@return string
local function changes(result)
  return result.changed and (" The copy may be out of date: %s."):format(result.changed) or ""
end

---@param call hh.Call
---@return string?
---@return string? problem
local function push(call)
  local args = tables.without(tables.without(call.args, "--clean"), "--private")
  local clean, private = tables.find(call.args, "--clean") ~= nil, tables.find(call.args, "--private") ~= nil
  local result, problem = copy(call, "push", args, { member = call.member.name, clean = clean, private = private })
  if not result then
    return nil, problem
  end
  local remark = (result.remark and " " .. result.remark or "")
    .. (result.secret[1] and not private and " --private copies private files too." or "")
    .. (result.ignored[1] and not clean and " --clean leaves ignored files out." or "")
  return ("Pushed %s to %s.%s%s"):format(args[1], result.path, changes(result), remark)
end

---@param call hh.Call
---@return string?
---@return string? problem
local function fetch(call)
  if call.args[1] then
    return nil, "/sbx fetch takes no arguments: it brings every branch."
  elseif not call.room.sandbox:facts() then
    return nil, NO_SANDBOX
  end
  local fetched, problem = call.room.sandbox:fetch({
    progress = function(line)
      call.client:notice("info", "… " .. line)
    end,
  })
  if not fetched then
    return nil, tostring(problem):gsub("^c", "C"):gsub("^t", "T") .. "."
  end
  return fetched.text or ("Fetched to %s. The room has nothing new."):format(fetched.folder)
end

---@param call hh.Call
---@return string?
---@return string? problem
local function pull(call)
  local args = tables.without(call.args, "--force")
  local result, problem = copy(call, "pull", args, { force = #args < #call.args })
  if not result then
    return nil, problem
  end
  local reply = ("Pulled %s (%s) to %s."):format(text.count(result.files, "file"), text.size(result.bytes), result.path)
    .. changes(result)
  if result.sanitized then
    reply = reply .. " Git's hooks and config in it could run programs here, so their names now end in .from-sandbox."
  end
  if result.skipped > 0 then
    local names = text.list(result.skipped_names, result.skipped)
    return ("%s Left out, as devices, pipes or links that lead outside: %s."):format(reply, names)
  end
  return reply
end

---@param plugin hh.Plugin
return function(plugin)
  plugin:command({
    name = "files",
    summary = "Show how a driver reaches the sandbox with scp, sftp and git.",
    run = files,
  })
  plugin:command({
    name = "sbx push",
    usage = "PATH [TO] [--clean] [--private]",
    summary = "Copy a file or folder into the sandbox. --clean leaves out ignored files; --private adds private ones.",
    privileged = true,
    run = push,
  })
  plugin:command({
    name = "sbx pull",
    usage = "PATH [TO] [--force]",
    summary = "Copy a file or folder out of the sandbox. --force lets it replace a file.",
    privileged = true,
    run = pull,
  })
  plugin:command({
    name = "sbx fetch",
    summary = "Bring the room's git branches and uncommitted work to your repository, as hh-ROOM/*.",
    privileged = true,
    run = fetch,
  })
end
