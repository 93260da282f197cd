-- What a driver's `@path` brings along: a file's text, a folder's names or an image. It is read by the driver's own
-- account, so nobody shows a model what they could not read themselves.
local images = require("hh.util.images")
local lpeg = require("lpeg")
local model = require("hh.model")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_MENTIONS, MOST_IMAGES, TEXT_BYTES = 32, 4, 256 * 1024
local READ_SECONDS, MISSING = 10, 3

-- Arguments: a path, and the most bytes to print.
local READ = [[
[ ! -d "$1" ] || exec ls -Ap "$1"
[ -f "$1" ] || exit 3
exec head -c "$2" "$1"]]

local SPACE = lpeg.S(" \t\r\n")
local WORD_END = lpeg.S(".,;:!?)'\"") ^ 0 * (SPACE + -1)
local MENTION = lpeg.P("(") ^ -1 * "@" * ('"' * lpeg.C((1 - lpeg.S('"\n')) ^ 1) * '"' + lpeg.C((1 - WORD_END) ^ 1))
local MENTIONS = lpeg.Ct((MENTION + (1 - SPACE) ^ 1 + SPACE) ^ 0)

---@class hh.Attached
---@field text string to go after the words; it may be empty
---@field images hh.Image[]

local attachments = {}

---@type table<hh.Task, table<string, true>>
local told = setmetatable({}, { __mode = "k" })

---Tells the room, once, if the task's model would not get an image.
---@param task hh.Task
---@param what string the image
---@return boolean
function attachments.can_show(task, what)
  if model.sees(task.profile) then
    return true
  end
  told[task] = told[task] or {}
  if not told[task][what] then
    told[task][what] = true
    local words = "%s is not known to see images, so it does not get %s. If it can, set vision = true for this agent."
    task.report:note(words:format(task.profile.model, what))
  end
  return false
end

---An agent's own tool may say that it has loaded an image, which its model then never gets.
---@param task hh.Task
---@param call hh.ToolCall one that may run
function attachments.check_read(task, call)
  local path = call.kind == "read" and tables.typed(call, "string", "paths", 1)
  return path and images.is_named(path) and attachments.can_show(task, text.brief(path, 200))
end

---@param task hh.Task
---@param words string
---@return string[] paths each once, without members' names
local function mentions(task, words)
  local seen = {}
  return tables.filter(MENTIONS:match(words), function(path)
    local is_new = not (seen[path] or task.room.members[path])
    seen[path] = true
    return is_new
  end)
end

---A try's fork comes first. The room's sandbox has what was uploaded since the fork was made.
---@param task hh.Task
---@param member hh.Member
---@param path string
---@return string? bytes
---@return string? problem
---@return boolean? is_missing
local function read(task, member, path)
  if not member:has("drive") then
    return nil, "only a driver may attach files", true
  end
  local options = { member = member.name, only_reads = true, limit = images.BYTES + 1, timeout = READ_SECONDS }
  local own, result, problem = task.bridge.agents.broker:current(), nil, "no sandbox is running" ---@type any, any, string?
  for _, sandbox in ipairs(tables.join({ task.sandbox ~= own and task.sandbox or nil }, { own })) do
    if not result or result.code == MISSING then
      local argv = { "sh", "-c", READ, "sh", sandbox:path_for(member.name, path), tostring(options.limit) }
      result, problem = sandbox:exec(argv, options)
    end
  end
  if not result or result.code == MISSING then
    return nil, result and ("%s can read no such file"):format(member.name) or problem, true
  end
  return result.code == 0 and result.stdout or nil, text.brief(text.last_line(result.stderr):gsub("^.*: ", ""), 200)
end

---@param attached hh.Attached
---@param path string
---@param bytes string
---@param takes_images? boolean
---@return string? problem
local function add(attached, path, bytes, takes_images)
  local image, problem = images.block(bytes)
  if image and not takes_images then
    return "an image can go only with a new task, and only under a harness such as goose"
  elseif image and attached.images[MOST_IMAGES] then
    return ("a task takes %d images"):format(MOST_IMAGES)
  elseif image then
    table.insert(attached.images, image)
    return nil
  elseif images.is_named(path) then
    return problem
  elseif bytes:find("\0", 1, true) then
    return "it is neither text nor an image"
  elseif #attached.text + #bytes > TEXT_BYTES then
    return ("a task takes %s of text"):format(text.size(TEXT_BYTES))
  end
  attached.text = attached.text
    .. ('\n\n<file path="%s">\n%s\n</file>'):format(path, text.decode(bytes):gsub("\n$", ""))
end

---Reads what some words mention, and tells the room what the model gets and what it does not.
---@param task hh.Task
---@param member hh.Member who wrote them
---@param words string
---@param takes_images? boolean
---@return hh.Attached
function attachments.read(task, member, words, takes_images)
  local attached, names = { text = "", images = {} }, {}
  local paths = mentions(task, words)
  if paths[MOST_MENTIONS + 1] then
    task.report:note(("Only the first %d words that start with @ are looked up as files."):format(MOST_MENTIONS))
  end
  for _, path in ipairs(tables.head(paths, MOST_MENTIONS)) do
    local name, bytes, problem, is_missing = text.brief(path, 200), read(task, member, path)
    if bytes and images.block(bytes) and not attachments.can_show(task, name) then
      problem = nil
    elseif bytes then
      problem = add(attached, path, bytes, takes_images)
      names[#names + 1] = not problem and ("%s (%s)"):format(name, text.size(#bytes)) or nil
    end
    if problem and (path:find("[./]") or not is_missing) then -- a bare word, such as @override, was no path
      task.report:note(("%s is not attached: %s."):format(name, problem))
    end
  end
  if names[1] then
    task.report:note(("Attached: %s."):format(table.concat(names, ", ")))
  end
  return attached
end

return attachments
