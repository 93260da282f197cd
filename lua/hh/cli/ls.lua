-- `hh ls`: the open rooms, and the sandboxes that dead ones left.
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local modules = require("hh.modules")
local ownership = require("hh.sandbox.ownership")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local ROW = "%-24s %-12s %s"

---@class hh.ListedRoom
---@field room string
---@field state hh.Claim
---@field socket? string
---@field status? string the sandbox's, by the room's own word
---@field problem? string
---@field backend? string
---@field sandbox? string
---@field running? boolean
---@field machine? string

---@return hh.ListedRoom[]
local function rooms()
  local open = control.rooms()
  local rows, bare = {}, open -- `bare`: the open rooms with no sandbox
  -- An engine that does not answer runs no sandbox; `hh doctor` is the place to say why.
  for _, found in ipairs((ownership.survey(modules.names("backends")))) do
    local instance = found.instance
    table.insert(rows, {
      room = instance.room,
      state = found.state,
      backend = found.kind,
      sandbox = instance.name,
      running = instance.running,
      machine = instance.machine,
    })
    if found.state == "open" then
      bare = tables.without(bare, instance.room)
    end
  end
  for _, room in ipairs(bare) do
    table.insert(rows, { room = room, state = "open" })
  end
  rows = fiber.map(rows, function(row)
    if row.state == "open" and tables.find(open, row.room) then
      local status = control.status(row.room) or { state = "silent" }
      row.socket, row.status, row.problem = control.socket(row.room), status.state, status.text
    end
    return row
  end)
  table.sort(rows, function(a, b)
    return ROW:format(a.room, a.state, a.backend) < ROW:format(b.room, b.state, b.backend)
  end)
  return rows
end

---@param row hh.ListedRoom
---@return string
local function line(row)
  local sandbox = row.backend and row.backend .. " " .. row.sandbox or "-"
  if row.state == "elsewhere" and row.machine then
    sandbox = ("%s, made on %s"):format(sandbox, row.machine)
  elseif row.state == "open" and row.running == false then
    sandbox = sandbox .. ", not running"
  elseif row.status == "error" then
    sandbox = sandbox .. ", failed"
  end
  -- Whoever shares the engine may have written these names.
  return ROW:format(text.brief(row.room, 200), row.state, text.brief(sandbox, 4096))
end

---@type hh.Subcommand
return {
  summary = "List the open rooms, and the sandboxes that a crash left.",

  define = function(command)
    command:flag("--json", "Print one JSON array, for a program.")
  end,

  run = function(options)
    local rows = rooms()
    if options.json then
      print("[" .. table.concat(tables.map(rows, frame.encode), ",") .. "]")
    elseif #rows == 0 then
      print("No room is open.")
    else
      print(ROW:format("ROOM", "STATE", "SANDBOX"))
      print(table.concat(tables.map(rows, line), "\n"))
    end
  end,
}
