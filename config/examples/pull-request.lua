-- A plugin: /pr fetches the room's work, pushes a branch of it from your machine, and prints the address at which to
-- open a pull request. Your git login never enters the sandbox. The push may start your CI, so read `/diff all` first.
-- Copy this to ~/.config/hh/plugins/, or list it under `plugins` in a room file.
local hh = require("hh")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local REMOTE, SECONDS = "origin", 300

---@param url string a remote's
---@param branch string
---@return string? address nil if the remote is no web site's
local function form_for(url, branch)
  local host, path = url:match("^https?://([^/]+)/(.+)$")
  if not host then
    host, path = url:match("^ssh://([^/:]+):?%d*/(.+)$")
  end
  if not (host or url:find("://")) then
    host, path = url:match("^([^/:]+):/?(.+)$")
  end
  if not host then
    return nil
  end
  local site = ("https://%s/%s"):format(host:gsub("^.*@", ""), (path:gsub("/$", ""):gsub("%.git$", "")))
  local name = branch:gsub("[^%w/._-]", function(byte)
    return ("%%%02X"):format(byte:byte())
  end)
  local form = host:find("gitlab") and "%s/-/merge_requests/new?merge_request%%5Bsource_branch%%5D=%s"
  return (form or "%s/compare/%s?expand=1"):format(site, name)
end

---@param folder string
---@param ... string
---@return string? output
---@return string? problem
local function git(folder, ...)
  local options = { env = { GIT_TERMINAL_PROMPT = "0" }, timeout = SECONDS } -- nobody could answer a prompt
  local result, problem = hh.exec({ "git", "-C", folder, ... }, options)
  if result and result.code == 0 then
    return text.trim(result.stdout)
  end
  return nil, result and text.brief(result.stderr, 1000) or problem
end

---@param plugin hh.Plugin
return function(plugin)
  plugin:command({
    name = "pr",
    usage = "[BRANCH]",
    summary = "Push a branch of the room's from your machine, for a pull request.",
    privileged = true,
    run = function(call)
      local fetched, problem = plugin.room.sandbox:fetch()
      if not fetched then
        return nil, ("Nothing was fetched: %s."):format(problem)
      end
      local branch = tables.first(fetched.branches, function(one)
        return one.name == (call.args[1] or one.current and one.name)
      end)
      if not branch then
        return nil, ("Name one of the room's branches: %s."):format(text.list(tables.pluck(fetched.branches, "name")))
      elseif branch.unchecked then
        return nil, "That branch may have files that skipped a filter such as git-crypt. /sbx fetch says why."
      end
      -- It keeps its name hh-ROOM/BRANCH, so that the room's `main` can never replace yours.
      local pushed, cause = git(fetched.folder, "push", REMOTE, ("%s:refs/heads/%s"):format(branch.commit, branch.ref))
      if not pushed then
        return nil, ("%s was not pushed: %s"):format(branch.ref, cause)
      end
      local form = form_for(git(fetched.folder, "config", "remote." .. REMOTE .. ".url") or "", branch.ref)
      local left = fetched.wip and " Uncommitted work is not in it." or ""
      return ("Pushed %s to %s.%s%s"):format(branch.ref, REMOTE, left, form and "\nOpen a pull request: " .. form or "")
    end,
  })
end
