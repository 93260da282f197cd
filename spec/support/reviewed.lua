-- A hosted room on the local backend, whose agent is real Goose and runs each task as a command.
local House = require("hh.house")
local config = require("hh.config.room")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local Reviewed = {}
Reviewed.__index = Reviewed

Reviewed.FILES = "seq 20 >app; printf -- '-- note\\nkeep\\n' >q.sql"
Reviewed.EDIT = "sed -i 's/^2$/two/; s/^18$/eighteen/; 2a more' app; sed -i 1d q.sql"

function Reviewed.open(file, persist)
  file = tables.merge({
    name = sandboxes.unique(),
    owner = "alice",
    sandbox = { backend = "local", setup = { Reviewed.FILES }, check = "test ! -e bad", persist = persist },
    agents = { oracle = { provider = "rehearsal", drive = true } },
  }, file)
  return setmetatable({ file = file }, Reviewed):wake()
end

function Reviewed:wake()
  self.house = assert(House.open(assert(config.from_table(self.file, "/", "the spec's room")), { hosted = true }))
  self.room, self.handle = self.house.room, self.house.handle
  assert(self.house:start())
  return self
end

function Reviewed:sh(script)
  return sandboxes.sh(self.handle, script)
end

-- Puts the files back, and has the agent edit them. Gives that task's number.
function Reviewed:edit()
  self:sh(Reviewed.FILES)
  return assert(self.handle:task("oracle", Reviewed.EDIT)).task
end

function Reviewed:await_idle()
  wait("the tasks to end", function()
    return not self.house.agents.open[1]
  end, 90)
end

function Reviewed:close()
  self.house:close(true)
end

Reviewed.__close = Reviewed.close

return Reviewed
