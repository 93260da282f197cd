-- An image that is dropped on a terminal, which pastes only its path. The owner's may be on the host, and is then
-- copied into the sandbox, where an `@path` can name it.
local fs = require("hh.util.fs")
local http = require("hh.http")
local images = require("hh.util.images")
local process = require("hh.async.process")
local text = require("hh.util.text")
local uv = require("luv")

local ELSEWHERE = "a terminal passes on only its name. Drop it on the room's page, or copy it into the sandbox "
  .. "(/files says how) and write @PATH"

---@param pasted string as a terminal writes a file's name: bare, quoted, with backslashes, or as a URL
---@return string? path if it is just that of an image
local function image_in(pasted)
  local word = text.trim(pasted)
  local url = word:match("^file://(/.*)")
  local path = url and http.unescape(url) or select(2, word:match("^(['\"])(.*)%1$")) or word:gsub("\\(%A)", "%1")
  local is_absolute = path:find("^/[^%s/]+/") or path:find("^%a:\\") -- and so no command
  return is_absolute and not path:find("%c") and images.is_named(path) and path or nil
end

---@param session hh.ui.Session
---@param path string on the host
---@return string? name of its copy, in the viewer's home
---@return string? problem
local function copy_in(session, path)
  local bytes, unread = fs.read(path)
  local image, problem = images.block(bytes or "")
  if not (bytes and image) then
    return nil, unread or problem
  end
  local name = ("image-%s.%s"):format(text.digest(bytes, 8), image.mimeType:match("%a+$"))
  local argv = { "sh", "-c", 'cat >"$HOME/$1"', "sh", name }
  local options = { member = session.client.member.name, stdin = bytes }
  local copied, cause = process.succeeded(session.room.verbs.handle.sandbox:exec(argv, options))
  return copied and name, cause
end

---@param session hh.ui.Session
---@param pasted string
---@return string what to put into the input line
return function(session, pasted)
  local editor = session.editor
  local is_for_agent = editor.before:find("^/ai%s") or editor.before:find("^/try%s")
  local path = (is_for_agent and not editor.before:find("@$") or editor:empty()) and image_in(pasted)
  if not path or session.overlay or session.prompt.focused then
    return pasted
  end
  local stat = session.client.member.owner and uv.fs_stat(path)
  local name, problem = nil, stat and stat.type == "file" and images.TOO_LARGE or ELSEWHERE ---@type string?, string?
  if stat and stat.type == "file" and stat.size <= images.BYTES then
    name, problem = copy_in(session, path)
  end
  if not name then
    session:tell("warn", ("%s is not attached: %s."):format(text.brief(path, 200), problem))
    return pasted
  end
  return ("%s@~/%s "):format(editor:empty() and "/ai " or editor.before:find("%S$") and " " or "", name)
end
