-- A repository on the host and its clone in a sandbox, with what is known of the two. That is kept in the sandbox's
-- notes, by the repository's path in the project, so it outlasts this process and a move of the project.
local Checkout = require("hh.workspace.git.checkout")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local VERSION = 1

---@class hh.CloneNotes
---@field source? string the marks that the clone carries
---@field head? string the commit on which these two trees stood when they went in
---@field tree? string the working tree's
---@field staged? string the index's
---@field dirty? boolean they were not the commit's own
---@field digest? string of the repository's state at the last sync
---@field pending? hh.HostState one that the room's branch could not move to
---@field told? table<string, true> digests of the remarks that the owner has had about it
---@field fetched? table<string, string> commits by name, from the last fetch
---@field withheld? string[] blobs that a fetch left out, since they skipped their filter

---@class hh.Pair
---@field sandbox hh.Sandbox
---@field checkout hh.Checkout
---@field prefix string its path in the project with a slash, or nothing for the project itself
---@field place string the clone's folder
---@field known hh.CloneNotes
---@field progress fun(line: string)
local Pair = {}
Pair.__index = Pair

---@param all table a sandbox's notes
---@param prefix string
---@return hh.CloneNotes?
function Pair.notes(all, prefix)
  local notes = all.git
  return notes and notes.version == VERSION and notes.clones["./" .. prefix] or nil
end

---Close it after use.
---@param sandbox hh.Sandbox
---@param folder string on the host
---@param progress fun(line: string)
---@param prefix? string
---@return hh.Pair? nil without a problem, if the folder is no repository
---@return string? problem
function Pair.open(sandbox, folder, progress, prefix)
  local checkout, problem = Checkout.find(folder)
  prefix = prefix or ""
  local self = { sandbox = sandbox, checkout = checkout, progress = progress, prefix = prefix }
  self.place, self.known = (sandbox.workspace .. "/" .. prefix):sub(1, -2), Pair.notes(sandbox.notes, prefix) or {}
  return checkout and setmetatable(self, Pair), problem
end

---@param path string of a repository directly inside this one
---@return hh.Pair?
---@return string? problem
function Pair:nested(path)
  local nested, problem =
    Pair.open(self.sandbox, self.checkout.top .. "/" .. path, self.progress, self.prefix .. path .. "/")
  if nested and nested.checkout.top == self.checkout.top then -- its .git is no repository's
    local _ <close> = nested
    return nil
  end
  return nested, problem
end

---Does one job for each of some repositories directly inside this one. A failure becomes a line.
---@param paths string[]
---@param job fun(pair: hh.Pair): string[]?, string?
---@param done "cloned"|"synced"
---@return string[] lines for the owner
function Pair:each_nested(paths, job, done)
  local lines = {}
  for _, path in ipairs(paths) do
    local nested <close>, fault = self:nested(path)
    local more
    if nested then
      more, fault = job(nested)
    end
    lines = tables.join(lines, more or {})
    lines[#lines + 1] = fault and ("%s was NOT %s: %s."):format(text.brief(self.prefix .. path, 200), done, fault)
  end
  return lines
end

---@param changes hh.CloneNotes
function Pair:remember(changes)
  local notes = self.sandbox.notes
  notes.git = notes.git and notes.git.version == VERSION and notes.git or { version = VERSION, clones = {} }
  self.known = tables.merge(self.known, changes)
  notes.git.clones["./" .. self.prefix] = self.known
  self.sandbox:save_notes()
end

function Pair:__close()
  local _ <close> = self.checkout
end

return Pair
