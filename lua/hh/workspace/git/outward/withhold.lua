-- Makes fetched commits anew without the files that skipped their filter, so that no ref on the host leads to plain text
-- that a push could publish. Running the filter instead would run a program that the repository names.
-- The same commits always give the same new ones, so a later fetch goes on from what the owner has merged.
local Git = require("hh.workspace.git.git")
local refs = require("hh.workspace.git.outward.refs")
local tables = require("hh.util.tables")

---@alias hh.RawFiles table<string, true> each as "BLOB PATH"

---@param git hh.Git
---@param args string[]
---@param stdin? string
---@return string stdout whole
local function must(git, args, stdin)
  local result, problem = git:exec(args, stdin)
  local _, cause = Git.outcome(result, problem)
  return not cause and assert(result).stdout or error(cause, 0)
end

---@param git hh.Git
---@param id string
---@param parents string[] the new ones
---@param raw hh.RawFiles
---@return string tree the commit's, with each raw file as the parents left it
local function tree_without(git, id, parents, raw)
  local base, entries = parents[1] or must(git, { "mktree" }, ""):match("%x+"), {}
  local changes = must(git, { "diff-tree", "-r", "-z", "--no-abbrev", base, id })
  for mode, old, new, path in changes:gmatch(":(%d+) %d+ (%x+) (%x+) %u\0([^\0]+)\0") do
    if raw[new .. " " .. path] then
      table.insert(entries, ("%s %s\t%s\0"):format(mode, old, path))
      local exact = { "--", ":(literal)" .. path }
      local latest = parents[2] and must(git, tables.join({ "rev-list", "-1" }, parents, exact)):match("%x+")
      entries[#entries + 1] = latest and must(git, tables.join({ "ls-tree", "-z", latest }, exact)) or nil
    end
  end
  must(git, { "read-tree", id })
  must(git, { "update-index", "--replace", "-z", "--index-info" }, table.concat(entries))
  return must(git, { "write-tree", "--missing-ok" }):match("%x+")
end

---@param git hh.Git
---@param id string
---@param parents string[]
---@param raw hh.RawFiles
---@return string id of the new commit
local function remake(git, id, parents, raw)
  local head, message = must(git, { "cat-file", "commit", id }):match("^(.-\n)(\n.*)$")
  local lines = { "tree " .. tree_without(git, id, parents, raw) }
  for _, parent in ipairs(parents) do
    table.insert(lines, "parent " .. parent)
  end
  for _, field in ipairs({ "author", "committer", "encoding" }) do -- a signature would no longer hold
    lines[#lines + 1] = (head or ""):match("\n(" .. field .. " [^\n]*)")
  end
  return must(git, { "hash-object", "-w", "-t", "commit", "--stdin" }, Git.lines(lines) .. (message or "\n")):match(
    "%x+"
  )
end

---Gives each ref that leads to a raw file another commit. It raises git's failure.
---@param git hh.Git
---@param fetched hh.FetchedRef[]
---@param files hh.ChangedFile[] the raw ones
return function(git, fetched, files)
  local raw, tainted, new = {}, {}, {}
  for _, file in ipairs(files) do
    raw[file.blob .. " " .. file.path], tainted[file.commit] = true, true
  end
  git = git:with_new_index()
  local tips = Git.lines(tables.pluck(fetched, "commit"), "^{commit}\n") -- a tag may be an object of its own
  local oldest_first = tables.join({ "rev-list", "--stdin", "--parents", "--topo-order", "--reverse" }, refs.NOT_OWN)
  for id, others in must(git, oldest_first, tips):gmatch("(%x+)([^\n]*)") do
    local parents = tables.map(Git.split(others, " "), function(parent)
      tainted[id] = tainted[id] or new[parent] ~= nil
      return new[parent] or parent
    end)
    new[id] = tainted[id] and remake(git, id, parents, raw) or nil
  end
  for index, id in ipairs(Git.split(must(git, { "cat-file", "--batch-check=%(objectname)" }, tips), "\n")) do
    fetched[index].commit = new[id] or fetched[index].commit
  end
end
