-- Git's config as data: the few keys that hh's own git on the host gets, and those that go into a clone.
-- A key that is not listed here reaches no git, so one that a later git adds can do no harm.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local config = {}

---@alias hh.GitConfig { [1]: string, [2]: string }[] keys and values, of which later ones win

---@param words string
---@return table<string, true>
local function set_of(words)
  return tables.set(text.matches(words, "%S+"))
end

-- These say how files compare with the index, and how new files in the repository are shared.
local FOR_HOST = set_of([[
  core.attributesfile core.autocrlf core.checkstat core.eol core.excludesfile core.filemode core.ignorecase
  core.precomposeunicode core.sharedrepository core.sparsecheckout core.symlinks core.trustctime]])

-- These change what everyday commands answer. config/git-guard must let each of them pass. A * is a name.
config.FOR_CLONE = set_of([[
  branch.*.merge branch.*.pushremote branch.*.rebase branch.*.remote branch.sort commit.cleanup core.abbrev
  core.autocrlf core.commentchar core.eol core.filemode core.quotepath core.safecrlf core.sparsecheckout
  core.sparsecheckoutcone core.whitespace diff.algorithm diff.context diff.ignoresubmodules diff.mnemonicprefix
  diff.noprefix diff.renames diff.submodule fetch.prune log.date log.decorate log.follow log.mailmap
  merge.conflictstyle merge.ff merge.renormalize notes.displayref pull.ff pull.rebase push.autosetupremote
  push.default rebase.autosquash rebase.autostash remote.*.fetch remote.*.partialclonefilter remote.*.promisor
  remote.*.url remote.pushdefault status.showuntrackedfiles submodule.*.ignore submodule.*.url tag.sort]])

-- With any other, hh cannot tell how the repository is stored.
local EXTENSIONS = set_of([[
  noop objectformat partialclone preciousobjects refstorage relativeworktrees submodulepathconfig worktreeconfig]])

---@param listed string from `git config --list -z`
---@return hh.GitConfig
function config.parse(listed)
  local entries = {}
  for entry in listed:gmatch("[^\0]+") do
    local key, value = entry:match("^([^\n]*)\n(.*)$")
    table.insert(entries, { key or entry, value or "true" })
  end
  return entries
end

---@param entries hh.GitConfig
---@return table<string, string> by key
function config.values(entries)
  local values = {}
  for _, entry in ipairs(entries) do
    values[entry[1]] = entry[2]
  end
  return values
end

---@param value string?
---@return boolean
function config.is_on(value)
  return not set_of("false no off 0")[(value or ""):lower()] and (value or "") ~= ""
end

---@param value string
---@return string
local function quoted(value)
  return '"' .. value:gsub('[\\"]', "\\%0"):gsub("\n", "\\n") .. '"'
end

---@param entries hh.GitConfig
---@return string the text of a config file
function config.render(entries)
  local lines, last = {}, nil
  for _, entry in ipairs(entries) do
    local section, name, field = entry[1]:match("^([^.]+)%.?(.*)%.([^.]+)$")
    local heading = name == "" and ("[%s]\n"):format(section) or ("[%s %s]\n"):format(section, quoted(name))
    table.insert(lines, ("%s\t%s = %s\n"):format(heading ~= last and heading or "", field, quoted(entry[2])))
    last = heading
  end
  return table.concat(lines)
end

---What git must know to read a repository at all.
---@param values table<string, string> the repository's own
---@return hh.GitConfig?
---@return string? problem
function config.storage(values)
  local entries = { { "core.repositoryformatversion", "1" } }
  local known = { objectformat = set_of("sha1 sha256"), refstorage = set_of("files reftable") }
  for _, key in ipairs(tables.keys(values)) do
    local name = key:match("^extensions%.(.*)")
    if name and not (EXTENSIONS[name] and (not known[name] or known[name][values[key]])) then
      return nil, "its git config has an extension that hh does not know, in " .. key:gsub("%c", "?"):sub(1, 100)
    elseif known[name] and values[key] ~= "files" then
      table.insert(entries, { key, values[key] })
    end
  end
  return entries
end

---@param entries hh.GitConfig
---@return hh.GitConfig
function config.for_host(entries)
  return tables.filter(entries, function(entry)
    return FOR_HOST[entry[1]]
  end)
end

---An address without what may be a secret. One that is a path on the host, or a command, is of no use inside.
---@param url string
---@return string?
function config.public_url(url)
  local scheme, authority, path = url:match("^(%a[%w+]*)://([^/]+)([^?#]*)")
  if scheme then
    local user, host = authority:match("^(.*)@(.*)$")
    local login = user and scheme:find("ssh") and user:match("^[^:]*") .. "@" or ""
    return not path:find("@") and ("%s://%s%s%s"):format(scheme, login, host or authority, path) or nil
  end
  return url:match("^[%w_.-]+@[%w.-]+:[^:@]+$") or url:match("^%w[%w.-]*:[^:@/][^:@]*$")
end

---@param entries hh.GitConfig
---@return hh.GitConfig
function config.for_clone(entries)
  return tables.map(entries, function(entry)
    local key, value = entry[1], entry[2]
    local kind = key:gsub("^([^.]+)%..*%.([^.]+)$", "%1.*.%2")
    -- The name `host` is the sync's. Where a remote's name may stand, so may an address with a password.
    if not config.FOR_CLONE[kind] or key:find("^remote%.host%.") or key:find("^remote%..*[:@]") then
      return nil
    elseif kind:find("%.url$") then
      local url = config.public_url(value)
      return url and { key, url }
    end
    local names_remote = kind:find("remote$") or kind == "remote.pushdefault"
    return (not names_remote or value:find("^[%w_.-]+$")) and entry or nil
  end)
end

return config
