-- Room files: their keys, their checks and their defaults.
local Commands = require("hh.room.commands")
local Plugin = require("hh.room.plugin")
local Policy = require("hh.room.policy")
local account = require("hh.util.account")
local allowlist = require("hh.gates.egress.allowlist")
local apis = require("hh.gates.apis.settings")
local backends = require("hh.sandbox.backends")
local build = require("hh.sandbox.image.build")
local events = require("hh.room.events")
local fs = require("hh.util.fs")
local mcp = require("hh.gates.tools.mcp")
local modules = require("hh.modules")
local names = require("hh.room.names")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local profiles = require("hh.model.profiles")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local usercode = require("hh.util.usercode")
local uv = require("luv")

---@class hh.SandboxOptions
---@field backend? string with one, the sandbox starts when the room opens
---@field options? table the backend's own, and checked by it
---@field image? string
---@field build? string a Dockerfile or a devcontainer.json, in place of `image`
---@field build_private? boolean a room file sets it by `build = { PATH, private = true }`
---@field network? hh.Network
---@field allow? string[] hosts that the sandbox may reach
---@field apis? table<string, hh.ApiOptions> that the sandbox may use, with headers that it never sees
---@field packages? string[] apt packages, beside the toolchain
---@field repo? string a folder on the host, whose repository becomes the workspace
---@field files? table<string, string|{ [1]: string, clean?: boolean, private?: boolean }> path in the sandbox = file or folder on the host
---@field setup? (string|string[]|{ user: string })[] commands to run in a new sandbox
---@field start? table<string, string> shell lines to run at every launch, each in a terminal of that name
---@field check? string a shell line that runs at the end of each try
---@field forks? integer how many may be awake at once
---@field env? table<string, string>
---@field limits? { memory?: string, disk?: string, cpus?: number, processes?: integer, files?: integer }
---@field snapshot? string a label to start from
---@field persist? boolean|string the room sleeps and wakes, as a project's does; a string is also a label to save it under

---@class hh.AgentOptions: hh.ProfileOptions
---@field drive? boolean
---@field sudo? boolean
---@field fallback? string a provider to use until the server answers

---@class hh.MemberOptions
---@field keys? string[] lines from .pub files
---@field email? string
---@field drive? boolean
---@field sudo? boolean
---@field dotfiles? (string|hh.Dotfile)[] files and folders on the host, for their home

---@class hh.RoomFile
---@field version? 1
---@field name? string
---@field owner? string
---@field listen? string "ADDR:PORT"
---@field web? string|{ listen?: string, url?: string, previews?: string } the browser door: "ADDR:PORT", and its and the previews' addresses behind a proxy
---@field capacity? integer
---@field scrollback? integer lines that each terminal keeps
---@field greeting? string
---@field members? table<string, hh.MemberOptions>
---@field sandbox? hh.SandboxOptions
---@field agents? table<string, hh.AgentOptions>
---@field mcp? table<string, hh.McpOptions> servers whose tools every agent has
---@field models? string a models.toml
---@field policy? string|hh.Hooks
---@field plugins? string[] files
---@field commands? table<string, hh.Command|fun(call: hh.Call): any>
---@field on? hh.Handlers
---@field record? string a folder
---@field history? boolean false keeps no journal
---@field search? string a SearXNG address

---A room file with its defaults filled in and its paths absolute.
---@class hh.RoomConfig: hh.RoomFile
---@field name string
---@field owner string
---@field web? { listen?: string, url?: string, previews?: string }
---@field capacity integer
---@field scrollback integer
---@field members table<string, hh.MemberOptions>
---@field sandbox hh.SandboxOptions|{ allow: string[], packages: string[], files: table, setup: table }
---@field agents table<string, hh.AgentOptions>
---@field plugins string[]
---@field project? string the folder that `sandbox.repo` belongs to, once the room is open
---@field file? string where it was read from

local BOTH = "sandbox.build is in place of sandbox.image; keep one of them"

local config = {}

local name = schema.text("a name", function(value)
  local ok, problem = names.check(value)
  return ok, problem and "is not valid: " .. problem
end)
local label = schema.text("up to 40 letters, digits, hyphens or underscores", function(value)
  return text.is_label(value, 40)
end)
local terminal = schema.text("up to 32 letters, digits, hyphens or underscores, and not main or root", function(value)
  return text.is_label(value, 32) and value ~= "main" and value ~= "root"
end)
local size = schema.text('a size such as "512m" or "4g"', "^%d+[kmgKMG]$")
local address = schema.text('an address such as "127.0.0.1:4173"', net.split)
local public_url = schema.text('an address such as "https://room.example.org"', "^https?://[%w[][%w.:%]-]*[%w/._~-]*$")
local preview_url =
  schema.text('an address such as "https://{port}.preview.example.org"', "^https?://[%w.-]*{port}[%w.-]*:?%d*/?$")
local public_key = schema.text("a line from a .pub file", "^%s*[%w@.-]+%s+AAAA[%w+/=]+")
local email = schema.text('an address such as "bob@example.org"', "^[^%s%c<>@]+@[^%s%c<>@]+$")

local setup_options = schema.record({ user = schema.string })

---@type hh.Rule
local function setup_words(step, path, report)
  if type(step) ~= "table" or step[1] == nil then
    return report(path, "must be a shell line or a list of words")
  end
  local options = tables.merge(step)
  for index, word in ipairs(step) do
    options[index] = nil
    schema.string(word, ("%s[%d]"):format(path, index), report)
  end
  setup_options(options, path, report)
end

---Of two names that look alike, only the first to come could join.
---@param room hh.RoomConfig
---@return string? problem
local function name_clash(room)
  local seen = { [names.shape(room.owner)] = "the owner, " .. room.owner }
  for _, group in ipairs({ "members", "agents" }) do
    for _, member in ipairs(tables.keys(room[group])) do
      local shape = names.shape(member)
      if seen[shape] and not (group == "members" and member == room.owner) then
        return ("%s.%s looks too much like %s; rename one"):format(group, member, seen[shape])
      end
      seen[shape] = group .. "." .. member
    end
  end
end

---@param path string a dotfile's, as the room file gives it
---@return string? place below a member's home: the same as below the owner's, or else its last part
local function place_in_home(path)
  local place = path:match("^~/+(.-)/*$") or path:match("([^/]+)/*$") or ""
  return not (place == "" or place == "~" or ("/" .. place .. "/"):find("/%.%.?/")) and place or nil
end

---@param folder string
---@return hh.Rule
local function rules(folder)
  local function exists(path)
    local absolute = paths.resolve(path, folder)
    return fs.exists(absolute), ("names %s, which does not exist"):format(absolute)
  end
  local file = schema.text("a path", exists)
  local dotfile = schema.text("a path", function(path)
    if not place_in_home(path) then
      return nil, 'must name a file or folder, such as "~/.vimrc", without ".."'
    end
    return exists(path)
  end)
  local repo = schema.text("a path", function(path)
    local absolute = paths.resolve(path, folder)
    return fs.exists(absolute .. "/."), ("names %s, which is no folder"):format(absolute)
  end)
  ---@param rule hh.Rule for a path
  ---@param flags table<string, hh.Rule>
  ---@return hh.Rule that also takes { PATH, FLAG = true }
  local function with_flags(rule, flags)
    return function(given, path, report)
      if type(given) ~= "table" then
        return rule(given, path, report)
      end
      local options = tables.merge(given)
      options[1] = nil
      rule(given[1], path .. "[1]", report)
      schema.record(flags)(options, path, report)
    end
  end
  local source = with_flags(file, { clean = schema.boolean, private = schema.boolean })
  local build_file = schema.text("a path", function(path)
    local found, problem = build.read(paths.resolve(path, folder))
    return found, problem and "is not valid: " .. problem
  end)
  ---@type hh.Rule
  local function command(fields, path, report)
    Plugin.COMMAND(fields, path, report)
    if type(fields) == "table" and fields.run == nil then
      report(path, "needs a function `run`")
    end
  end
  return schema.record({
    version = schema.version,
    name = name,
    owner = name,
    listen = address,
    web = schema.either(
      { string = address },
      schema.record({ listen = address, url = public_url, previews = preview_url })
    ),
    capacity = schema.number(1, 1000),
    scrollback = schema.number(0, 100000),
    greeting = schema.string,
    members = schema.map(
      name,
      schema.record({
        keys = schema.list(public_key),
        email = email,
        drive = schema.boolean,
        sudo = schema.boolean,
        dotfiles = schema.list(dotfile),
      })
    ),
    sandbox = schema.record({
      backend = schema.choice(function()
        return modules.names("backends")
      end),
      options = schema.type("a table", "table"),
      image = schema.string,
      build = with_flags(build_file, { private = schema.boolean }),
      network = schema.choice({ "allowlist", "none", "open" }),
      allow = schema.list(schema.text("a host", function(entry)
        local ok, problem = allowlist.parse(entry)
        return ok, problem and "is not valid: " .. problem
      end)),
      apis = apis.RULE,
      packages = schema.list(schema.package),
      repo = repo,
      files = schema.map(schema.text("a path in the sandbox", "."), source),
      setup = schema.list(schema.either({ string = schema.string }, setup_words)),
      start = schema.map(terminal, schema.text("a shell line", "^[^%z]+$")),
      check = schema.text("a shell line", "^[^%z]+$"),
      forks = schema.number(1, 64),
      env = schema.map(schema.text("a variable's name", "^[%a_][%w_]*$"), schema.string),
      limits = schema.record({
        memory = size,
        disk = size,
        cpus = schema.number(0.1, 1024),
        processes = schema.number(128, 1000000),
        files = schema.number(256, 1000000),
      }),
      snapshot = label,
      persist = schema.either({ boolean = schema.boolean }, label),
    }),
    agents = schema.map(
      name,
      schema.record(tables.merge(profiles.FIELDS, {
        profile = schema.string,
        fallback = profiles.FIELDS.provider,
        replies = schema.type("a list or a function", "table", "function"),
        drive = schema.boolean,
        sudo = schema.boolean,
      }))
    ),
    mcp = mcp.RULE,
    models = file,
    policy = schema.either({
      table = schema.rule("", function(hooks)
        local ok, problem = Policy.load(hooks)
        return ok, problem and problem:gsub("^policy: ", "is not valid: ")
      end),
    }, file),
    plugins = schema.list(file),
    commands = schema.map(
      schema.text("one or two lower-case words", function(words)
        return not Commands.fault({ name = words, run = print })
      end),
      schema.either({ ["function"] = schema.callable }, command)
    ),
    on = schema.map(schema.choice(events.FOR_PLUGINS), schema.callable),
    record = schema.string,
    history = schema.boolean,
    search = schema.text("an http or https address", "^https?://[^%s%c]+$"),
  })
end

---@param file hh.RoomFile which has passed the rules
---@param folder string
---@return hh.RoomConfig
local function filled_in(file, folder)
  ---@param path any
  ---@return any
  local function absolute(path)
    return type(path) == "string" and paths.resolve(path, folder) or path
  end
  local login = account.name()
  local owner = names.check(login) and login or "owner"
  local room = tables.merge({ owner = owner, capacity = 64, scrollback = 10000, members = {}, agents = {} }, file)
  room.policy, room.models, room.record = absolute(file.policy), absolute(file.models), absolute(file.record)
  room.web = type(file.web) == "string" and { listen = file.web } or file.web
  room.members = tables.merge(room.members)
  for member, listed in pairs(room.members) do
    local dotfiles = listed.dotfiles
      and tables.map(listed.dotfiles, function(path)
        return { from = absolute(path), to = place_in_home(path) }
      end)
    room.members[member] = tables.merge(listed, { dotfiles = dotfiles })
  end
  room.plugins = tables.map(file.plugins or {}, absolute)
  room.sandbox = tables.merge({ allow = {}, packages = {}, setup = {}, files = {} }, file.sandbox)
  local built = type(room.sandbox.build) == "table" and room.sandbox.build or { room.sandbox.build }
  room.sandbox.build, room.sandbox.build_private = absolute(built[1]), built.private
  local files = {}
  for target, source in pairs(room.sandbox.files) do
    files[target] = type(source) == "table" and tables.merge(source, { absolute(source[1]) }) or absolute(source)
  end
  room.sandbox.repo = room.sandbox.repo and uv.fs_realpath(absolute(room.sandbox.repo))
  room.sandbox.files = files
  return room
end

---What is wrong with the sandbox's keys taken together.
---@param room hh.RoomConfig
---@return string? problem
local function sandbox_conflict(room)
  local sandbox = room.sandbox
  if sandbox.persist and not (room.name and sandbox.backend) then
    return "sandbox.persist needs the room's name and sandbox.backend, to find its work again"
  elseif sandbox.build and sandbox.image and not sandbox.backend then
    return BOTH
  elseif not sandbox.backend then
    return next(sandbox.options or {}) and "sandbox.options needs sandbox.backend, whose options they are"
  end
  local backend, problem = backends.find(sandbox.backend, sandbox.options)
  if not backend then
    return problem
  elseif sandbox.build and sandbox.image and backend.builds == true then
    return BOTH
  elseif sandbox.build and not (sandbox.image or backend.builds) then
    local refusal = "the %s backend cannot build sandbox.build. Use podman, or name the built image in sandbox.image"
    return refusal:format(sandbox.backend)
  elseif sandbox.network and not tables.find(backend.networks, sandbox.network) then
    local offered = table.concat(backend.networks, " or ")
    local conflict = "sandbox.network is %q, but the %s backend can enforce only %s"
    return conflict:format(sandbox.network, sandbox.backend, offered)
  end
end

---Checks a room's table and fills it in.
---@param file hh.RoomFile
---@param folder string what its paths are relative to
---@param where string for messages
---@return hh.RoomConfig?
---@return string? problems
function config.from_table(file, folder, where)
  local problems = schema.check(rules(folder), file, where)
  if problems then
    return nil, problems
  end
  local room = filled_in(file, folder)
  local problem = sandbox_conflict(room) or name_clash(room)
  if problem then
    return nil, ("%s: %s"):format(where, problem)
  end
  return room
end

---@param path string
---@return hh.RoomConfig?
---@return string? problems
function config.load(path)
  local file, problem = usercode.load(path, "table", true)
  if not file then
    return nil, problem
  end
  local room, problems = config.from_table(file, paths.parent(paths.resolve(path)), path)
  if room then
    room.file = paths.resolve(path)
  end
  return room, problems
end

return config
