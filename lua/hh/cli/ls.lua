-- `hh ls`: the rooms, and every sandbox that one of them uses, keeps or has left behind.
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local inventory = require("hh.lifecycle.inventory")
local modules = require("hh.modules")
local ownership = require("hh.sandbox.ownership")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local words = require("hh.lifecycle.words")

local AT_ONCE = 8
local HEADINGS = { "ROOM", "STATE", "SIZE", "LAST USE", "PROJECT", "SANDBOX" }

---@class hh.ListedRoom
---@field room string
---@field state string
---@field project? string
---@field socket? string
---@field status? string the sandbox's, by the room's own word
---@field problem? string
---@field waiting? string[] the start of each question for the owner
---@field backend? string
---@field sandbox? string
---@field running? boolean
---@field machine? string
---@field used? integer
---@field try? integer

---@param item hh.Item
---@return hh.ListedRoom
local function row_for(item)
  local instance, kept = item.found and item.found.instance or {}, item.kept or {}
  return {
    room = item.room,
    state = item.state,
    project = item.record and item.record.project,
    backend = item.backend,
    sandbox = item.name,
    try = tables.at(kept, "number"),
    running = instance.running,
    machine = instance.machine or kept.machine,
    used = item.state ~= "open" and kept.used and math.floor(kept.used) or nil,
  }
end

---@param sizes? table<hh.ListedRoom, integer> gets each one's bytes, which are slow to count
---@return hh.ListedRoom[]
local function rooms(sizes)
  -- An engine that does not answer runs no sandbox; `hh doctor` is the place to say why.
  local items, records, problems = inventory.list((ownership.survey(modules.names("backends"))))
  for _, problem in ipairs(problems) do
    io.stderr:write("hh: ", problem, "\n")
  end
  local rows = fiber.map(items, function(item)
    local row = row_for(item)
    if sizes and item.state ~= "elsewhere" then
      sizes[row] = inventory.size(item)
    end
    return row
  end, AT_ONCE)
  local open, projects = control.rooms(), {}
  for _, record in ipairs(records) do
    if record:is_open() then
      projects[record.name] = record.project
    elseif not record.sandboxes[1] then
      table.insert(rows, { room = record.name, state = "asleep", project = record.project })
    end
  end
  local statuses = fiber.map(open, function(room)
    return control.status(room) or { state = "silent" }
  end)
  for index, room in ipairs(open) do
    local row = tables.first(rows, function(one)
      return one.room == room and one.state == "open"
    end)
    if not row then
      row = { room = room, state = "open" }
      table.insert(rows, row)
    end
    local status = statuses[index]
    row.socket, row.status, row.problem, row.project = control.socket(room), status.state, status.text, projects[room]
    row.waiting = status.waiting
  end
  local function key(row)
    return ("%s\0%s\0%s\0%011d"):format(row.room, row.project or "", row.state, row.used or 0)
  end
  table.sort(rows, function(a, b)
    return key(a) < key(b)
  end)
  return rows
end

---@param row hh.ListedRoom
---@param bytes integer?
---@return string[]
local function cells(row, bytes)
  local sandbox = row.backend and row.backend .. " " .. row.sandbox or "-"
  if row.state == "elsewhere" and row.machine then
    sandbox = ("%s, made on %s"):format(sandbox, row.machine)
  elseif row.state == "open" and row.running == false then
    sandbox = sandbox .. ", not running"
  elseif row.state ~= "open" and row.running then
    sandbox = sandbox .. (row.state == "try" and ", running" or ", still running")
  elseif row.status == "error" then
    sandbox = sandbox .. ", failed"
  end
  local home, project = uv.os_homedir() .. "/", row.project or "-"
  project = project:sub(1, #home) == home and "~/" .. project:sub(#home + 1) or project
  local used = row.state == "open" and "now" or row.used and words.date(row.used) or "-"
  local size = bytes and text.size(bytes) or "-"
  local state = row.state == "try" and "try " .. row.try or row.state
  return tables.map({ row.room, state, size, used, project, sandbox }, function(cell)
    return text.brief(cell, 4096) -- whoever shares the engine may have written these names
  end)
end

---@param rows hh.ListedRoom[]
local function print_waiting(rows)
  for _, row in ipairs(rows) do
    if row.waiting and row.waiting[1] then
      print(("\nWaiting for your answer, at `hh attach %s`:"):format(row.room))
      print("  " .. table.concat(row.waiting, "\n  "))
    end
  end
end

---@type hh.Subcommand
return {
  summary = "List the rooms, open or asleep, and the space that their sandboxes take.",

  define = function(command)
    command:flag("--json", "Print one JSON array, for a program.")
  end,

  run = function(options)
    local sizes = {}
    local rows = rooms(not options.json and sizes or nil)
    if options.json then
      print("[" .. table.concat(tables.map(rows, frame.encode), ",") .. "]")
    elseif #rows == 0 then
      print("No room is open or asleep.")
    else
      local lines = tables.map(rows, function(row)
        return cells(row, sizes[row])
      end)
      print(table.concat(text.columns(tables.join({ HEADINGS }, lines)), "\n"))
      print_waiting(rows)
    end
  end,
}
