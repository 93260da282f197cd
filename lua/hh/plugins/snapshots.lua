-- /sbx load and /sbx forget, whose words come in any order.
local tables = require("hh.util.tables")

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
  plugin:command({
    name = "sbx load",
    usage = "LABEL|TAR [BACKEND] [allowlist|none|open]",
    summary = "Replace the sandbox with a snapshot.",
    privileged = true,
    run = load,
  })
  plugin:command({
    name = "sbx forget",
    usage = "LABEL [BACKEND]",
    summary = "Delete a snapshot.",
    privileged = true,
    run = forget,
  })
end
