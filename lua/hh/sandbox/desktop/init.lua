-- The sandbox's desktop: TigerVNC and JWM, run by the shared account. The server has no TCP port. Its
-- socket is that account's alone, and its X cookie is the members' group's, which leaves learners out.
local Condition = require("hh.async.condition")
local Keymap = require("hh.sandbox.desktop.keymap")
local Progress = require("hh.sandbox.progress")
local Sandbox = require("hh.sandbox")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local INSTALL_SECONDS, START_SECONDS, CLIPBOARD_SECONDS = 1800, 30, 5
local CAUSE_SECONDS = 0.5 -- for the cause of an end to show
local LOG_BYTES = 2048

local HAS_PROGRAMS = "for name in Xtigervnc jwm xterm socat xclip setxkbmap; do command -v $name || exit; done"

local INSTALL = [[
command -v apt-get >/dev/null || { echo 'this image has no apt' >&2; exit 1; }
export DEBIAN_FRONTEND=noninteractive
apt() { apt-get -q -y -o Acquire::Retries=1 -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=300 -o APT::Status-Fd=3 "$@" 3>&1; }
dpkg --configure -a # an earlier try may have been cut short
echo "hh: Reading apt's lists of packages"
apt update
echo "hh: Installing the desktop"
apt install --no-install-recommends "$@" && apt clean]]

-- $1 is the desktop's folder, and $2 its owner, if there are accounts. stdin is the X authority file.
-- An xterm copies to the primary selection unless told otherwise, and the page reads the clipboard.
local PREPARE = [[
set -e
rm -rf "$1"
umask 027
mkdir "$1"
cat >"$1/authority"
echo 'XTerm*selectToClipboard: true' >"$1/resources"
[ -z "$2" ] || { chown -R "$2" "$1"; mkdir -p -m 1777 /tmp/.X11-unix; }]]

-- Runs a program until stdin ends, so that it cannot outlive even a helper that was killed.
local TIED = [[
exec 3<&0
{ cat <&3; kill -9 0; } >/dev/null 2>&1 &
exec "$@" 3<&- </dev/null]]

local SERVER = [[
exec Xtigervnc -displayfd 1 -auth authority -nolisten tcp -rfbport -1 -rfbunixpath socket -rfbunixmode 384 \
  -SecurityTypes None -AlwaysShared -AcceptCutText=0 -SendCutText=0 -geometry 1280x800 -depth 24 -desktop hh]]

-- $1 is the desktop's folder. Shells that are open already learn of the desktop from the file `display`.
local SESSION = [[
echo "$DISPLAY" >"$1/display"
export SHELL=$(command -v bash || echo /bin/sh)
umask 002
exec jwm -f "$1/desktop.xml" >&2]]

-- xclip stays, to hand the text to whoever pastes, and ends with the desktop. A middle click pastes the primary
-- selection, and so does all of an older program's pasting.
local PASTE = [[
text=$(cat; echo .)
for selection in primary clipboard; do
  printf %s "${text%.}" | setsid -w xclip -selection $selection -in >/dev/null 2>&1 || exit
done]]
local COPY = "xclip -selection clipboard -out || xclip -selection primary -out"

---@alias hh.DesktopState "stopped"|"starting"|"ready"|"error"

---@class hh.Desktop
---@field status { _sbx: "desktop", state: hh.DesktopState, text?: string } the latest frame
---@field keymap hh.DesktopKeymap
---@field private room hh.Room
---@field private broker hh.Broker
---@field package wanted? boolean it comes back with the link, and after a load
---@field package sandbox? hh.Sandbox the one that it was started in, until that ends
---@field package life? hh.Fiber
---@field private changed hh.Condition
local Desktop = {}
Desktop.__index = Desktop

Desktop.PACKAGES =
  { "tigervnc-standalone-server", "jwm", "xterm", "socat", "xclip", "x11-xkb-utils", "fonts-dejavu-core" }

---It is there while a desktop is wanted, so a snapshot remembers that.
---@param sandbox hh.Sandbox
---@return string
local function folder_in(sandbox)
  return sandbox.prefix .. "/desktop"
end

---@param room hh.Room
---@param broker hh.Broker
---@return hh.Desktop
function Desktop.new(room, broker)
  local status = { _sbx = "desktop", state = "stopped" }
  local self = setmetatable({ room = room, broker = broker, status = status, changed = Condition.new() }, Desktop)
  self.keymap = Keymap.new(function(argv)
    self:call(argv)
  end)
  local has_past = false -- the sandbox came from a snapshot, or was resumed
  broker.events:on("launched", function(sandbox, request)
    sandbox:at_end(function()
      self.sandbox = nil
    end)
    has_past = request.snapshot ~= nil or sandbox.instance.resumed == true
    self.wanted = request.desktop or has_past and self.wanted
  end)
  broker.events:on("up", function(sandbox)
    if self.wanted or has_past then
      sandbox.scope:spawn(self.restore, self, sandbox)
    end
    has_past = false
  end)
  broker.events:on("down", function()
    if self.life then
      self.life:cancel()
    elseif self.status.state ~= "stopped" then
      self:announce("stopped")
    end
  end)
  room.events:on("connect", function(client)
    if self.status.state ~= "stopped" then
      client:deliver(self.status)
    end
  end)
  return self
end

---@package
---@param state hh.DesktopState
---@param problem? string
function Desktop:announce(state, problem)
  self.status = { _sbx = "desktop", state = state, text = problem }
  self.room:broadcast(self.status)
  self.changed:notify()
end

---@package
---@param sandbox hh.Sandbox
function Desktop:restore(sandbox)
  if self.wanted or process.succeeded(sandbox:administer({ "test", "-d", folder_in(sandbox) })) then
    self:start(sandbox)
  end
end

---@private
---@param sandbox hh.Sandbox
---@return boolean? ok
---@return string? problem
function Desktop:install(sandbox)
  local packages = table.concat(Desktop.PACKAGES, " ")
  if process.succeeded(sandbox:administer({ "sh", "-c", HAS_PROGRAMS })) then
    return true
  elseif not sandbox.backend.accounts then
    return nil, ("hh installs nothing for the %s backend. Install these yourself: %s"):format(sandbox.kind, packages)
  elseif sandbox.network == "none" then
    local cure = "Start a sandbox with it: /sbx %s none gui"
    return nil, "it is not installed, and this sandbox has no network. " .. cure:format(sandbox.kind)
  end
  self.room:notice("info", "Installing the desktop, which takes a minute or so.")
  local _ <close> = self.broker.progress:watch("Installing the desktop")
  local options = { timeout = INSTALL_SECONDS, on_stdout = Progress.of_bootstrap(self.broker.context.progress) }
  local argv = tables.join({ "sh", "-c", INSTALL, "sh" }, Desktop.PACKAGES)
  local result, problem = sandbox:exec(argv, tables.merge(Sandbox.AS_ADMIN, options))
  if result and result.code == 0 then
    return true
  end
  local cause = text.brief(result and text.last_line(result.stderr) or tostring(problem), 200)
  return nil, ("it could not be installed (%s). It needs these packages: %s"):format(cause, packages)
end

---Waits for a program's end. Its output is read, so that it never blocks.
---@param name string
---@param program hh.SandboxProcess
---@return string how it ended
local function await_end(name, program)
  local said = ""
  local _ <close> = fiber.spawn(function()
    for chunk in program.stderr.read, program.stderr do
      said = (said .. chunk):sub(-LOG_BYTES)
    end
  end)
  local code, problem = program:wait()
  local last = code and code > 0 and code < 128 and said:gsub("%(EE%)", ""):match("([^\n]*%S)%s*$")
  local how = code and ("ended with code %d"):format(code) or "was lost: " .. tostring(problem)
  return ("its %s %s%s"):format(name, how, last and (" (%s)"):format(text.brief(last, 200)) or "")
end

---The desktop's whole life.
---@private
---@param sandbox hh.Sandbox
---@return string? cause of its end
function Desktop:run(sandbox)
  local installed, obstacle = self:install(sandbox)
  if not installed then
    return obstacle
  end
  local folder, shared = folder_in(sandbox), sandbox.accounts.shared
  local owner = shared.uid and ("%d:%d"):format(shared.uid, shared.gid) or ""
  local ANY_HOST = 0xffff
  local authority = (">I2s2s2s2s2"):pack(ANY_HOST, "", "", "MIT-MAGIC-COOKIE-1", text.token(8))
  local ok, problem = process.succeeded(sandbox:administer({ "sh", "-c", PREPARE, "sh", folder, owner }, authority))
  if ok then
    local settings = assert(fs.read(modules.config_file("desktop.xml")))
    problem = select(2, sandbox:write(folder .. "/desktop.xml", settings, { plain = true }))
  end
  if problem then
    return problem
  end
  local server <close>, cause = sandbox:spawn(
    { "sh", "-c", TIED, "sh", "sh", "-c", SERVER },
    { cwd = folder, plain = true }
  )
  if not server then
    return cause
  end
  local ending <close> = fiber.spawn(await_end, "X server", server)
  local line, late = fiber.timeout(START_SECONDS, server.stdout.line, server.stdout, 16)
  if not (line and line:find("^%d+$")) then
    return (line or late) and "its X server named no display" or ending:join()
  end
  local variables =
    { DISPLAY = ":" .. line, XAUTHORITY = folder .. "/authority", XENVIRONMENT = folder .. "/resources" }
  local argv = { "sh", "-c", TIED, "sh", "sh", "-c", SESSION, "sh", folder }
  local session <close>, fault = sandbox:spawn(argv, { env = variables })
  if not session then
    return fault
  end
  self.keymap:forget()
  sandbox.display = variables
  local _ <close> = fiber.defer(function()
    sandbox.display = nil
  end)
  self:announce("ready")
  self.room:notice("info", "The desktop is ready. It is a tab of the page, to which /invite web gives a link.")
  return fiber.race(function()
    return ending:join()
  end, function()
    local how = await_end("window manager", session)
    return fiber.timeout(CAUSE_SECONDS, ending.join, ending) or how -- it also ends when the server does
  end)
end

---Starts the desktop, unless it runs, and waits until it is ready.
---@param sandbox? hh.Sandbox the room's by default
---@return boolean? ok
---@return string? problem which the room has been told, if a start was tried
function Desktop:start(sandbox)
  if self.life and self.life.cancelled then
    self.life:ended()
  end
  sandbox = sandbox or self.broker:current()
  if not sandbox then
    return nil, "No sandbox is running. /sbx podman gui starts one with a desktop."
  elseif sandbox.paused then
    return nil, "The sandbox is paused. /sbx resume lets it run again."
  end
  self.wanted, self.sandbox = true, sandbox
  if not self.life then
    self:announce("starting")
    self.life = sandbox.scope:spawn(self.keep, self, sandbox)
  end
  while self.status.state == "starting" do
    self.changed:wait()
  end
  if self.status.state ~= "ready" then
    return nil, self.status.text or "The desktop was stopped before it was ready."
  end
  return true
end

---@package
---@param sandbox hh.Sandbox
function Desktop:keep(sandbox)
  local failure
  local _ <close> = fiber.defer(function()
    self.life = nil
    self:announce(failure and "error" or "stopped", failure)
  end)
  local link = sandbox.link
  local cause = self:run(sandbox)
  -- A broken link is the broker's news, and the desktop comes back with it.
  if not fiber.timeout(CAUSE_SECONDS, link.ended, link) then
    sandbox:administer({ "rm", "-f", folder_in(sandbox) .. "/display" })
    local words = self.status.state == "ready" and "The desktop has ended: %s. /sbx desktop starts it again."
      or "Cannot start the desktop: %s."
    failure, self.wanted = words:format(cause), false
    self.room:notice("error", failure)
  end
end

---@return boolean whether one was running, or starting
function Desktop:stop()
  local life, sandbox = self.life, self.sandbox
  self.wanted = false
  if life then
    life:close()
  elseif self.status.state ~= "stopped" then
    self:announce("stopped")
  end
  if sandbox then
    sandbox:administer({ "rm", "-rf", folder_in(sandbox) })
  end
  return life ~= nil
end

---@private
---@param argv string[]
---@return hh.SandboxProcess?
---@return string? problem
function Desktop:spawn(argv)
  local sandbox = self.sandbox
  if not (sandbox and sandbox.display) then
    return nil, "no desktop is running"
  end
  return sandbox:spawn(argv, { cwd = folder_in(sandbox), env = sandbox.display, plain = true })
end

---A connection to the server, with every right. It is the caller's job to filter what it sends.
---@return hh.SandboxProcess? connection whose `stream` speaks RFB
---@return string? problem
function Desktop:connect()
  return self:spawn({ "socat", "-b", "65536", "-", "UNIX-CONNECT:socket" })
end

---Runs a short program on the desktop.
---@package
---@param argv string[]
---@param options? hh.RunOptions
---@return hh.RunResult?
---@return string? problem
function Desktop:call(argv, options)
  local program, problem = self:spawn(argv)
  if not program then
    return nil, problem
  end
  local result, cause = process.collect(program, tables.merge({ timeout = CLIPBOARD_SECONDS }, options))
  return result, cause
end

---Reads the desktop's clipboard, or with `content` replaces it.
---@param content string?
---@param limit integer bytes to read
---@return hh.RunResult?
---@return string? problem
function Desktop:clipboard(content, limit)
  return self:call({ "sh", "-c", content and PASTE or COPY }, { stdin = content, limit = limit })
end

return Desktop
