-- Whose name a commit in the sandbox carries. An account has its member's, in its git config. A terminal
-- that several people share has that of whoever typed last, in a file that its programs include.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local git_config = require("hh.workspace.git.config")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local DOMAIN = "@hh.invalid" -- for those who have given no address
local SECONDS = 10
local HOLD_SECONDS = 1 -- that typing waits for the file

-- Arguments: the name, the address, whether they replace what the account has, all that as a new file's text, then
-- git's sections for them. GIT_CONFIG_SYSTEM has git trust the workspace, but git 2.30 does not read that variable, and
-- git-lfs drops it.
local OWN = [[
name=$1 email=$2
cd /
new=$(printf "%s${GIT_CONFIG_SYSTEM:+[safe]\n\tdirectory = *\n}" "$4")
if [ ! -e ~/.gitconfig ] && [ ! -e ~/.config/git/config ]; then # without git, whose lock a revoke could leave behind
  printf '%s\n' "$new" >~/.gitconfig
  exit
fi
[ "$(cat ~/.gitconfig)" != "$new" ] || exit 0 # as at most wakings
trust() { git config --global --replace-all safe.directory '*' '^[*]$'; }
[ -z "$GIT_CONFIG_SYSTEM" ] || trap trust EXIT
[ -n "$3" ] || ! git config --global user.email || exit 0
shift 4
for section; do git config --global "$section.name" "$name" && git config --global "$section.email" "$email"; done]]

-- If the disk is full, no name is better than the last typist's.
local SHARED = 'mkdir -p "${1%/*}" && cat >"$1.new" && mv -f "$1.new" "$1" || rm -f "$1"'

---@class hh.Author
---@field name string
---@field email string
---@field given? boolean by the room file or the owner's git config

---@class hh.Authors
---@field private room hh.Room
---@field private owner? hh.Author
---@field package sandbox? hh.Sandbox the latest
---@field package named table<string, string> by member whose account in it has their name, its holder
---@field private typists table<hh.Terminal, string> whom each terminal's file names
local Authors = {}
Authors.__index = Authors

---@param author hh.Author
---@param sections string[]
---@return string the text of a git config
local function config_for(author, sections)
  return table.concat(tables.map(sections, function(section)
    return git_config.render({ { section .. ".name", author.name }, { section .. ".email", author.email } })
  end))
end

---@param room hh.Room
---@param terminals hh.Terminals
---@return hh.Authors
function Authors.new(room, terminals)
  local self = setmetatable({ room = room, named = {}, typists = {} }, Authors)
  ---@param name string
  local function introduce(name)
    if self.sandbox then
      self.sandbox.scope:spawn(self.name_account, self, self.sandbox, name)
    end
  end
  room.events:on("grant", function(grant)
    introduce(grant.target)
  end)
  room.events:on("join", function(member)
    if member.kind == "agent" then
      introduce(member.name)
    end
  end)
  room.events:on("dotfiles", function(name) -- which may have replaced ~/.gitconfig
    self.named[name] = nil
    introduce(name)
  end)
  room.events:on("sandbox", function(status) -- so that a launch need not wait for the host's git
    return status.state == "starting" and room.scope:spawn(self.of, self, room.owner)
  end)
  terminals.events:on("typed", function(client, terminal)
    self:hand_over(terminal, client.member.name)
  end)
  return self
end

---@package
---@param name string a member's
---@return hh.Author
function Authors:of(name)
  local room = self.room
  local email = (room.config.members[name] or {}).email
  if name ~= room.owner then
    return { name = name, email = email or name .. DOMAIN, given = email ~= nil }
  elseif not self.owner then
    local values, own = Git.config_in(room.config.sandbox.repo), {}
    for _, key in ipairs({ "name", "email" }) do
      local value = values["user." .. key] or ""
      own[key] = value:find("%S") and text.brief(value, 200) or nil
    end
    email = email or own.email
    self.owner = { name = own.name or name, email = email or name .. DOMAIN, given = email ~= nil }
  end
  return self.owner
end

---An image without git needs no names, so a failure is no news.
---@package
---@param sandbox hh.Sandbox
---@param name? string a member's; without one, the shared account gets the owner's
function Authors:name_account(sandbox, name)
  if name then
    local holder = (self.room.members[name] or {}).holder or ""
    if self.named[name] == holder then
      return
    end
    self.named[name] = holder
  end
  local author = self:of(name or self.room.owner)
  -- `author` and `committer` win over a `user` that someone sets in the repository.
  local is_agent = (self.room.members[name] or {}).kind == "agent"
  local sections = is_agent and { "user", "author", "committer" } or { "user" }
  local argv = { "sh", "-c", OWN, "sh", author.name, author.email, (author.given or is_agent) and "replace" or "" }
  argv = tables.join(argv, { config_for(author, sections) }, sections)
  sandbox:exec(argv, { member = name, cwd = "/", plain = true, timeout = SECONDS })
end

---Names the accounts of a sandbox that is being launched, and from now on those of new drivers.
---@param sandbox hh.Sandbox
function Authors:attach(sandbox)
  local room = self.room
  self.sandbox, self.named, self.typists = sandbox, {}, setmetatable({}, { __mode = "k" })
  sandbox:at_end(function()
    self.sandbox = self.sandbox ~= sandbox and self.sandbox or nil
  end)
  local names = tables.filter(tables.keys(room.members), function(name)
    return room.members[name].kind == "agent" or room.members[name]:has("drive")
  end)
  self:of(room.owner)
  fiber.map(tables.join(names, { false }), function(name)
    self:name_account(sandbox, name or nil)
    return true
  end, 8)
end

---Holds a new typist's keys back until the terminal's file has their name, since those keys may be a commit.
---@package
---@param terminal hh.Terminal
---@param name string
function Authors:hand_over(terminal, name)
  local sandbox = self.sandbox
  if not sandbox or terminal.owner or self.typists[terminal] == name then
    return
  end
  self.typists[terminal] = name
  local config = config_for(self:of(name), { "user" })
  terminal:hold(sandbox.scope, HOLD_SECONDS, function()
    sandbox:administer({ "sh", "-c", SHARED, "sh", sandbox:typist_file(terminal.name) }, config)
  end)
end

return Authors
