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
local EXISTS = 17

-- The file takes its name only once it is whole. $1 is its path, $2 its size, $3 is set to replace it, and $4 is
-- the umask.
local RECEIVE = [[
[ ! -d "$1" ] || { echo 'that is a folder' >&2; exit 1; }
[ -n "$3" ] || [ ! -e "$1" ] || exit 17
umask "$4"
part=$(dirname "$1")/.hh-upload.$$
trap 'rm -f "$part"' EXIT
trap 'exit 1' HUP TERM
cat > "$part" || exit
[ "$(wc -c < "$part")" -eq "$2" ] || { echo 'it arrived cut short' >&2; exit 1; }
mv -f "$part" "$1"]]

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
  return size > limit and words:format(text.size(size), text.size(limit)) or nil
end

---@param visit hh.Visit
---@param run fun(script: string, ...: string): any
---@return integer status
---@return string words
local function upload(visit, run)
  local size = math.tointeger(visit.request.framing)
  local refusal = size and too_large(visit, size)
  if not size or refusal then
    return size and 413 or 411, refusal or "An upload must state its length."
  end
  local replace = visit.request.headers["if-none-match"] and "" or "yes"
  local umask = private.has_private_name(http.unescape(visit.path)) and "007" or "002"
  local program <close>, problem = run(RECEIVE, tostring(size), replace, umask)
  if not program then
    return 502, problem
  end
  -- All is read even if the sandbox wants none of it: a browser hears no answer until it has finished.
  local next_piece = http.body(visit.socket, visit.request)
  repeat
    local piece = fiber.timeout(STALL_SECONDS, next_piece)
    program.stdin:write(piece or "")
  until not piece
  program.stdin:shutdown()
  local code = program:wait()
  if code == EXISTS then
    return 412, "There is a file of that name already."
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
      return sandbox:spawn({ "sh", "-c", script, "sh", path:find("^/") and path or "./" .. path, ... }, {
        member = member.name,
      })
    end
    status, words = (visit.request.method == "PUT" and upload or download)(visit, run, begin)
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
  if status == 200 then
    visit.house.room:notice("info", ("%s uploaded %s."):format(member.name, text.brief(path, 200)))
  end
  return status, words and words .. "\n"
end
