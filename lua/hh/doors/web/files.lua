-- /files/PATH: a driver's uploads (PUT) and downloads (GET), made in the sandbox by the driver's own account.
local Stream = require("hh.async.stream")
local bodies = require("hh.http.bodies")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local private = require("hh.workspace.files.private")
local site = require("hh.doors.web.site")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local transfer = require("hh.doors.transfers")

local STDERR_BYTES, PATH_BYTES = 4096, 4096
local STALL_SECONDS = 60
local CHANGED = 17 -- as RECEIVE exits

-- $1 is the path. A link is followed, and a file's tag changes whenever the file does.
local TARGET = [[
fail() { echo "$1" >&2; exit 1; }
file=$(readlink -f "$1") && [ -d "${file%/*}/" ] || fail 'there is no such folder'
[ ! -d "$file" ] || fail 'that is a folder'
[ ! -e "$file" ] || [ -w "$file" ] || fail 'you may not change that file'
tag() { [ ! -e "$file" ] || stat -c '%i %s %y' "$file" | cksum | tr ' ' -; }
]]

-- $2 is the size, $3 the tag of the file to replace ("*" for any, "" for none), $4 the umask, and $5 a hidden name.
-- The bytes wait in a file that has no name, of which nothing is left however the upload ends.
local RECEIVE = TARGET
  .. [[
part=${file%/*}/$5
echo "$part"
trap 'rm -f "$part"' EXIT
umask 077
exec 3>"$part" 4<"$part"
rm "$part"
cat >&3 || exit
[ "$(stat -Lc %s /proc/self/fd/4)" -eq "$2" ] || fail 'it arrived cut short'
cat <&4 >"$part" || exit
[ "$3" = '*' ] || [ "$3" = "$(tag)" ] || exit 17
if [ ! -e "$file" ]; then
  chmod "$(printf %o $((0666 & ~$4)))" "$part" || exit
  mv -n "$part" "$file"
  [ -e "$file" ] || exit
  [ ! -e "$part" ] || exit 17
elif [ "$(stat -c %h "$file")" -gt 1 ]; then
  cat "$part" >"$file" # so that its other names have it too
else
  chgrp "$(stat -c %g "$file")" "$part" 2>/dev/null
  chmod "$(stat -c %a "$file")" "$part" && mv -f "$part" "$file"
fi]]

local SEND = [[
[ ! -d "$1" ] || { echo 'that is a folder; pack it first, with tar' >&2; exit 1; }
[ -f "$1" ] || { echo 'there is no such file' >&2; exit 1; }
wc -c < "$1" && exec cat "$1"]]

---@param program hh.SandboxProcess
---@return string
local function complaint(program)
  return text.brief(text.last_line(program.stderr:all(STDERR_BYTES) or "it failed"), 200)
end

---@param visit hh.Visit
---@param size integer
---@return string?
local function too_large(visit, size)
  local limit = visit.door.limits.file_bytes
  local words = "That is %s, and the limit in a browser is %s. Join by ssh, and use scp."
  return size > limit and words:format(text.sizes(size, limit)) or nil
end

---Answers as an upload of this size would be, before a byte is sent.
---@param visit hh.Visit
---@param run fun(script: string, ...: string): any
---@param size integer
---@return integer status
---@return string words the tag of the file that it would replace, if there is one
local function foresee(visit, run, size)
  local refusal = too_large(visit, size)
  if refusal then
    return 413, refusal
  end
  local program <close>, problem = run(TARGET .. "tag")
  if not program then
    return 502, problem
  end
  local tag = (program.stdout:line(64) or ""):match("^[%d-]*")
  if program:wait() ~= 0 then
    return 400, ("It cannot be saved: %s."):format(complaint(program))
  end
  return 200, tag
end

---@param visit hh.Visit
---@param run fun(script: string, ...: string): any
---@param sandbox hh.Sandbox
---@return integer status
---@return string words
local function upload(visit, run, sandbox)
  local size, headers = math.tointeger(visit.request.framing), visit.request.headers
  local refusal = size and too_large(visit, size)
  if not size or refusal then
    return size and 413 or 411, refusal or "An upload must state its length."
  end
  local replaces = headers["if-none-match"] and "" or (headers["if-match"] or "*"):gsub('"', "")
  local umask = private.has_private_name(http.unescape(visit.path)) and "007" or "002"
  local hidden, part, code = ".hh-upload-" .. text.token(8), "", nil
  local _ <close> = fiber.defer(function()
    if not code and part:sub(-#hidden) == hidden then -- it was killed, perhaps in the last copy
      sandbox:administer({ "rm", "-f", "--", part })
    end
  end)
  local program <close>, problem = run(RECEIVE, tostring(size), replaces, umask, hidden)
  if not program then
    return 502, problem
  end
  part = program.stdout:line(2 * PATH_BYTES) or ""
  -- All is read even if the sandbox wants none of it: a browser hears no answer until it has finished.
  local next_piece = http.body(visit.socket, visit.request)
  repeat
    local piece = fiber.timeout(STALL_SECONDS, next_piece)
    program.stdin:write(piece or "")
  until not piece
  program.stdin:shutdown()
  code = program:wait()
  if code == CHANGED then
    return 412, replaces == "" and "There is a file of that name already." or "That file has changed meanwhile."
  end
  return code == 0 and 200 or 400, code == 0 and "Saved." or ("It was not saved: %s."):format(complaint(program))
end

---@param visit hh.Visit
---@param run fun(script: string, ...: string): any
---@param begin fun(size: integer)
---@return integer? status
---@return string? words
local function download(visit, run, begin)
  local program <close>, problem = run(SEND)
  if not program then
    return 502, problem
  end
  local left = math.tointeger(tonumber((program.stdout:line(32) or ""):match("^%s*(%d+)$")))
  local refusal = left and too_large(visit, left)
  if not left or refusal then
    return left and 413 or 404, refusal or ("It cannot be read: %s."):format(complaint(program))
  end
  begin(left)
  Stream.from(bodies.counted(program.stdout, left)):pipe(visit.socket)
  visit.socket:drain()
end

---@param visit hh.Visit
---@param member hh.Member
---@param path string
---@return integer? status nil if the answer has been given
---@return string? words
local function carry(visit, member, path)
  local begun, status, words = false, nil, nil
  local function begin(size)
    local headers = { ["content-type"] = "application/octet-stream", ["content-length"] = size }
    headers["content-disposition"], headers["cache-control"], headers.connection = "attachment", "no-store", "close"
    begun = true
    visit.socket:send(http.head(http.status_line(200), tables.merge(site.HEADERS, headers)))
  end
  local ok, refusal = transfer(visit.house.broker, member, visit.door.limits.transfers_each, function(sandbox)
    local function run(script, ...)
      return sandbox:spawn({ "sh", "-c", script, "sh", sandbox:path_for(member.name, path), ... }, {
        member = member.name,
      })
    end
    local size = math.tointeger(tonumber(visit.request.target:match("%?upload=(%d+)$")))
    if visit.request.method == "PUT" then
      status, words = upload(visit, run, sandbox)
    elseif size then
      status, words = foresee(visit, run, size)
    else
      status, words = download(visit, run, begin)
    end
    return true
  end)
  if ok or begun then
    return status, words
  end
  return 403, refusal
end

---@type hh.WebRoute
return function(visit)
  local member, method = visit.member(), visit.request.method
  local path = http.unescape(visit.path:sub(#"/files/" + 1))
  if not member then
    return 401, "Join the room first.\n"
  elseif method ~= "GET" and method ~= "PUT" then
    return 405, "GET downloads a file, and PUT uploads one.\n"
  elseif path == "" or #path > PATH_BYTES or path:find("%c") then
    return 400, "Name a file, as in /files/notes.txt.\n"
  end
  visit.mark_member()
  local status, words = carry(visit, member, path)
  if status == 200 and method == "PUT" then
    visit.house.room:notice("info", ("%s uploaded %s."):format(member.name, text.brief(path, 200)))
  end
  return status, words and words .. "\n"
end
