-- Copies the `dotfiles` that the room file lists for a member into their own home, once they have proved their name.
local paths = require("hh.util.paths")
local private = require("hh.workspace.files.private")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local transfer = require("hh.workspace.files.transfer")

local FOLDER = ".hh-dotfiles" -- in the home: new/ has today's copies, and last/ those of the time before
local SECONDS = 60

-- A file that has not changed on the host is left as the member has it. One that has changed on both sides
-- is replaced, and theirs is kept beside it. One that did not arrive this time stays in last/, or it would count as changed.
local INSTALL = [[
umask 077 && mkdir -p "$1/new" && cd "$1/new" && chmod -R go= . || exit
find . ! -type d -exec sh -c '
  for file; do
    there=$HOME/$file
    ! cmp -s "$file" "../last/$file" || continue
    for known in "$file" "../last/$file" "/etc/skel/$file"; do ! cmp -s "$there" "$known" || rm -f "$there"; done
    [ ! -e "$there" ] && [ ! -L "$there" ] || mv "$there" "$there.$(date +%s)~" || exit
    mkdir -p "${there%/*}" && cp -Pp "$file" "$there" || exit
  done' sh {} + || exit
cd .. && { cp -RPpf new/. last && rm -rf new || { rm -rf last && mv new last; }; }]]

---@class hh.Dotfile
---@field from string on the host
---@field to string below the home

---@param sandbox hh.Sandbox
---@param member hh.Member
---@param dotfile hh.Dotfile
---@param folder string
---@return any ok
---@return string? problem
local function push(sandbox, member, dotfile, folder)
  local survey, problem = private.survey(paths.resolve(dotfile.from))
  if not survey or (sandbox.room.members[member.name] or member).holder ~= member.holder then -- another has the name
    return nil, problem or "they have left"
  end
  local options = { member = member.name, plain = true, without = survey.secret }
  return transfer.push(sandbox, dotfile.from, folder .. "/new/" .. dotfile.to, options)
end

---@param sandbox hh.Sandbox
---@param member hh.Member
---@param dotfiles hh.Dotfile[]
---@return any ok
---@return string? problem
local function deliver(sandbox, member, dotfiles)
  local account, problem = sandbox.accounts:get(member.name, true)
  if not account then
    return nil, problem
  end
  local folder = account.home .. "/" .. FOLDER
  local as_member = { member = member.name, plain = true, cwd = "/", timeout = SECONDS }
  sandbox:exec({ "rm", "-rf", folder .. "/new" }, as_member)
  for _, dotfile in ipairs(dotfiles) do
    problem = select(2, push(sandbox, member, dotfile, folder)) or problem
  end
  local installed, cause = process.succeeded(sandbox:exec({ "sh", "-c", INSTALL, "sh", folder }, as_member))
  return installed and not problem, problem or cause
end

---@param room hh.Room
---@param broker hh.Broker
---@return fun(name: string) await waits until that member's are in place
return function(room, broker)
  local jobs = {} ---@type table<string, { member: hh.Member, sandbox: hh.Sandbox, fiber: hh.Fiber }>

  ---@param name string
  ---@return hh.Fiber?
  local function begin(name)
    local sandbox, member = broker:current(), room.members[name]
    local dotfiles, job = tables.at(room.config.members, name, "dotfiles"), jobs[name]
    if not (sandbox and dotfiles and member and (member.proven or member.owner)) then
      return nil
    end
    local is_here = job and job.sandbox == sandbox
    -- Each ssh command is an arrival, and must not wait for a copy of its own.
    if not (is_here and (job.member == member or member.quiet and job.member.holder == member.holder)) then
      local fiber = sandbox.scope:spawn(function()
        if is_here then
          job.fiber:ended() -- they share a folder
        end
        local ok, problem = deliver(sandbox, member, dotfiles)
        room.events:emit("dotfiles", name)
        if not ok and room.members[name] == member then
          room:tell_owner("warn", ("%s did not get all their dotfiles: %s."):format(name, problem))
        end
      end)
      jobs[name] = { member = member, sandbox = sandbox, fiber = fiber }
    end
    return jobs[name].fiber
  end

  room.events:on("join", function(joined)
    begin(joined.name)
  end)
  broker.events:on("up", function()
    tables.map(tables.keys(room.config.members), begin)
  end)
  return function(name)
    local job = begin(name)
    if job then
      job:ended()
    end
  end
end
