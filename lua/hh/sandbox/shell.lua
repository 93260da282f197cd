-- One shell in the sandbox: how it starts, and how all that it has started is ended.
local Pty = require("hh.async.pty")
local Sandbox = require("hh.sandbox")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

-- A dev container's /etc/bash.bashrc may load a tool that every driver can write, as with nvm. A member's own account
-- may get sudo, so its shell leaves that file out, which bash does only in POSIX mode.
local WITHOUT_SYSTEM_FILE = [[
HISTFILE=${HISTFILE-~/.bash_history} ENV=/dev/fd/3 exec bash --posix -i 3<<END
set +o posix; unset ENV; exec 3<&-; . "$1"
END]]

local shell = {}

---Ends an account's shells and all that they have started, closed ones' jobs too.
---@param sandbox hh.Sandbox
---@param user string as for `opener`
---@return boolean done
function shell.end_all(sandbox, user)
  sandbox:await_running()
  return process.succeeded(sandbox:run_as(user, { sandbox.helper, "reap", sandbox:shell_tag(user) })) ~= nil
end

---@class hh.ShellOptions
---@field member? string whose account it runs in
---@field terminal? string the name of the one that it is on; "main" by default
---@field command? string a line for it to run, and then exit
---@field env? table<string, string>
---@field confined? boolean

---Opens a shell on a terminal.
---@param sandbox hh.Sandbox
---@param user? string "root" or a member's name; the shared account by default
---@param options? hh.ShellOptions
---@return hh.Opener
function shell.opener(sandbox, user, options)
  local keeper = {}
  if not options or user == "root" then
    -- The keeper must outlive the terminal, so it gets none of the variables that mark the terminal's processes.
    local variables = Sandbox.variable_list(options and options.env or {})
    options = tables.merge(options, { env = {} })
    keeper =
      tables.join({ sandbox.helper, "keep", sandbox:shell_tag(user) }, variables[1] and { "env" } or {}, variables)
  end
  -- Root's shell reads no start-up file, since a past sudoer may have left something in one. Nor does
  -- it get the room file's variables or the image's PATH, which may point to where drivers write.
  local is_root = user == "root"
  local bash = is_root and "exec bash --noprofile --norc -i"
    or options.member and sandbox.variables and WITHOUT_SYSTEM_FILE
    or 'exec bash --rcfile "$1" -i'
  local script = "command -v bash >/dev/null || exec sh -i\n" .. bash
  local argv = { "sh", "-c", script, "sh", sandbox.prefix .. "/bashrc" }
  if options.command then
    argv = { "sh", "-c", 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"', "sh", options.command }
  end
  argv = tables.join(keeper, argv)
  local env = tables.merge(options.env, {
    TERM = "xterm-256color",
    COLORTERM = "truecolor",
    HH_ROOM = sandbox.room.name,
    PS1 = is_root and "\\[\\e[1;31m\\]root\\[\\e[m\\]:\\w# " or nil,
    PATH = is_root and Sandbox.AS_ADMIN.env.PATH .. ":" .. sandbox.prefix .. "/bin" or nil,
  })
  if not options.member then
    local settings = math.tointeger(tonumber((sandbox.room.config.sandbox.env or {}).GIT_CONFIG_COUNT)) or 0
    env.GIT_CONFIG_COUNT, env["GIT_CONFIG_KEY_" .. settings] = tostring(settings + 1), "include.path"
    env["GIT_CONFIG_VALUE_" .. settings] = sandbox:typist_file(options.terminal or "main")
  end
  return function(rows, cols)
    if sandbox.backend.host_pty and not options.confined then
      local variables = sandbox:environment(
        options.member and sandbox.accounts:get(options.member, true) or sandbox.accounts.shared,
        env
      )
      return Pty.spawn(
        sandbox.backend.exec(sandbox.instance.name, argv),
        { rows = rows, cols = cols, cwd = sandbox.workspace, env = variables, bare = true }
      )
    end
    return sandbox:spawn(
      argv,
      tables.merge(options, { user = user, env = env, plain = is_root, rows = rows, cols = cols })
    )
  end
end

return shell
