-- What the policy's hooks are told.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@class hh.Actor
---@field name string
---@field kind "human"|"agent"
---@field auth "key"|"password"|"link"|"local"
---@field proven? boolean a key or an invite of their own shows who they are
---@field owner boolean
---@field driver boolean
---@field sudoer boolean
---@field own? boolean has been given a terminal of their own

---@class hh.Request
---@field room { name: string, owner: string, members: string[], drivers: string[], sudoers: string[] }
---@field sandbox { state: string, backend?: string, name?: string, network?: string, isolation?: string }
---@field actor hh.Actor absent for egress
---@field approved? true the hook said "ask" to this request, and the answer was yes
---@field approvers? string[] with `approved`: who said so, in order

---@class hh.JoinRequest: hh.Request
---@field address? string
---@field auth "password"|"key"|"local" a link counts as a password here; `actor.auth` tells them apart

---@class hh.CommandRequest: hh.Request
---@field name string without the slash
---@field args string[]
---@field text string the arguments as typed
---@field privileged boolean

---@class hh.GrantRequest: hh.Request
---@field target string
---@field to hh.Actor the target
---@field right hh.Right
---@field revoke boolean

---Its actor is the one who would hold the right.
---@class hh.HoldRequest: hh.Request
---@field right hh.Right
---@field to hh.Actor the same as the actor
---@field by? string who gives it

---@class hh.AnswerRequest: hh.Request
---@field question string
---@field hook? string the one that said "ask"
---@field asker? string the member whose request it is

---@class hh.TaskRequest: hh.Request
---@field agent string
---@field text string
---@field steer? true it is added to a running task

---@class hh.MergeRequest: hh.Request
---@field task integer the try
---@field agent string
---@field paths string[] those that would change, relative to the workspace
---@field marks boolean some would get conflict marks
---@field check? { code: integer, output: string } what `sandbox.check` said of the try as it is now

---@class hh.ModelRequest: hh.Request
---@field agent string
---@field model string
---@field budget? integer
---@field tokens { task: integer, room: integer } this agent's, so far
---@field cost? { task: number, room: number } the same in dollars, if its model has a price

---Its actor gave the task, or steered it.
---@class hh.ToolRequest: hh.Request
---@field agent string
---@field tool string the agent's own name for it
---@field kind "execute"|"edit"|"read"|"fetch"|"other"
---@field command? string
---@field paths string[] absolute
---@field arguments table
---@field ask boolean the agent has drive by `/grant AGENT ask`

---@class hh.EgressRequest: hh.Request
---@field host string
---@field port integer
---@field listed boolean
---@field api? string its name in `sandbox.apis`, for a request to one
---@field method? string of such a request
---@field path? string below the API's `url`, decoded, and without the query

---@class hh.ScriptRequest: hh.Request
---@field name string
---@field source string

---@class hh.TerminalRequest: hh.Request
---@field action hh.TerminalAction
---@field terminal { name: string, owner?: string, command?: string, port?: integer, showing?: true }

local requests = {}

-- The read-only copy of each room's `member_names`, made once: in a crowd it would be most of a request's cost.
local rosters = setmetatable({}, { __mode = "k" })

---@param room hh.Room
---@param name string of a member, or of someone who is away
---@return hh.Actor
function requests.actor(room, name)
  if room.members[name] then
    return room.members[name]:actor()
  end
  local is_agent, has_key = room.config.agents[name], room:has_keys(name)
  return {
    name = name,
    kind = is_agent and "agent" or "human",
    auth = is_agent and "local" or has_key and "key" or "password",
    proven = room:is_reserved(name) or nil,
    owner = false,
    driver = room.acl:has(name, "drive"),
    sudoer = room.acl:has(name, "sudo"),
    own = room.acl:has(name, "own") or nil,
  }
end

---@param room hh.Room
---@param member hh.Member? the actor
---@param fields table the hook's own, to which this adds what every hook gets
---@return hh.Request
function requests.new(room, member, fields)
  local names = room.member_names
  rosters[names] = requests.read_only(names)
  return tables.merge(fields, {
    to = type(fields.target) == "string" and requests.actor(room, fields.target) or nil,
    actor = member and member:actor() --[[@as hh.Actor]],
    room = {
      name = room.name,
      owner = room.owner,
      members = names,
      drivers = room.acl:holders("drive"),
      sudoers = room.acl:holders("sudo"),
    },
    sandbox = tables.pick(room.status, { "state", "backend", "name", "network", "isolation" }),
  })
end

---@param value any
---@return any a deep copy that raises at any change
function requests.read_only(value)
  if type(value) ~= "table" then
    return value
  elseif rosters[value] then
    return rosters[value]
  end
  local shown = {}
  for key, item in pairs(value) do
    shown[key] = requests.read_only(item)
  end
  return setmetatable({}, {
    __index = shown,
    __newindex = function()
      error("a request is read-only", 2)
    end,
    __len = function()
      return #shown
    end,
    __pairs = function()
      return next, shown
    end,
  })
end

---@param request table
---@return string its subject in a few words, for /why and the record
function requests.describe(request)
  if request.args then
    local first = request.args[1] and " " .. request.args[1] or "" -- the rest may be secret
    return "/" .. request.name .. first
  elseif request.right then
    return ("%s %s %s"):format(request.right, request.revoke and "from" or "to", request.target)
  elseif request.terminal then
    return ("%s %s"):format(request.action, request.terminal.name)
  elseif request.tool then
    return ("%s: %s"):format(request.agent, text.brief(request.command or request.paths[1] or request.tool, 80))
  elseif request.host then
    return ("%s:%s"):format(request.host, request.port)
  end
  return request.agent or request.name or request.auth or ""
end

return requests
