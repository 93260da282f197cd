-- /sbx save, snaps, load and forget.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---Reads a label and its keywords, in any order. A word alone is the label, whatever it looks like.
---@param call hh.Call
---@return string? source
---@return table options
local function read_words(call)
  local options, rest = { by = call.member.name }, {}
  for index, word in ipairs(call.args) do
    local key = tables.find(call.room.sandbox:backends(), word) and "backend"
      or tables.find({ "allowlist", "none", "open" }, word) and "network"
    if key and not options[key] and (rest[1] or index < #call.args) then
      options[key] = word
    else
      rest[#rest + 1] = word
    end
  end
  return #rest == 1 and rest[1] or nil, options
end

---Asks a person at a screen before a save replaces a snapshot.
---@param call hh.Call
---@param label string
---@return boolean|string
---@return string? reason for a no
local function may_replace(call, label)
  local sandbox = assert(call.room.sandbox:facts())
  local earlier = call.client.screen
    and tables.first(call.room.sandbox:snapshots(sandbox.backend), function(snapshot)
      return snapshot.label == label
    end)
  if not earlier then
    return true
  end
  local question = ("Replace the snapshot %s, saved %s?"):format(label, earlier.date)
  local yes, reason = call.room:ask(question, { client = call.client })
  return yes, reason
end

---@param call hh.Call
---@return string|boolean|nil
---@return string? problem
local function save(call)
  local words = tables.without(call.args, "--local")
  if words[2] then
    return nil, call.usage
  elseif not call.room.sandbox:facts() then
    return nil, "No sandbox is running."
  end
  if words[1] then
    local yes, reason = may_replace(call, words[1])
    if not yes then
      return nil, ("Nothing was saved: %s."):format(reason)
    end
  end
  local wants_tar = #words < #call.args
  local label, detail = call.room.sandbox:save(words[1], { by = call.member.name, tar = wants_tar or nil })
  if not label then
    return nil, detail
  end
  call.room:notice("info", ("%s saved the sandbox. /sbx load %s brings it back."):format(call.member.name, label))
  return not wants_tar or "Its tar is " .. detail
end

---@param call hh.Call
---@return string
local function list(call)
  local found, problems = call.room.sandbox:snapshots()
  local rows = tables.map(found, function(snapshot)
    local size = snapshot.bytes and "  " .. text.size(snapshot.bytes) or ""
    return ("%-20s %-9s  %s%s"):format(snapshot.label, snapshot.backend, snapshot.date, size)
  end)
  return table.concat(
    tables.join(rows[1] and rows or { "There is no snapshot yet. /sbx save makes one." }, problems),
    "\n"
  )
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function load(call)
  local source, options = read_words(call)
  if not source then
    return nil, call.usage
  end
  options.ask = true
  return call.room.sandbox:load(source, options)
end

---@param call hh.Call
---@return string? reply
---@return string? problem
local function forget(call)
  local label, options = read_words(call)
  if not label or options.network then
    return nil, call.usage
  end
  local backend, problem = call.room.sandbox:forget(label, options)
  return backend and ("Deleted %s from %s."):format(label, backend), problem
end

---@param plugin hh.Plugin
return function(plugin)
  for _, command in ipairs({
    {
      name = "sbx save",
      usage = "[LABEL] [--local]",
      summary = "Save the sandbox's files as a snapshot; --local also writes a portable tar.",
      run = save,
    },
    { name = "sbx snaps", summary = "List the snapshots of every backend.", run = list },
    {
      name = "sbx load",
      usage = "LABEL|TAR [BACKEND] [allowlist|none|open]",
      summary = "Replace the sandbox with a snapshot.",
      run = load,
    },
    { name = "sbx forget", usage = "LABEL [BACKEND]", summary = "Delete a snapshot.", run = forget },
  }) do
    plugin:command(tables.merge(command, { privileged = true }))
  end
end
