-- Who is in the room, with their badges.
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local words = require("hh.ui.draw.words")

local REMEMBERED = 1000 -- names with a colour

---@class hh.ui.Roster
---@field members { name: string, kind: string }[]
---@field acl { owner?: string, drivers: string[], sudoers: string[] }
---@field private work hh.ui.Work
---@field private turns table<string, integer>
---@field private count integer
---@field private last? { members: table, acl: table, key: string, spans: hh.ui.Spans } row
local Roster = {}
Roster.__index = Roster

-- What follows from a roster frame's members alone, worked out once for all screens.
local by_roster = setmetatable({}, { __mode = "k" })

---@param members { name: string, kind: string }[]
---@return { agents: table<string, true>, owner?: string, drivers?: string, ordered: table[] }
local function derived(members)
  if not by_roster[members] then
    local agents = {}
    for _, member in ipairs(members) do
      agents[member.name] = member.kind == "agent" or nil
    end
    by_roster[members] = { agents = agents }
  end
  return by_roster[members]
end

---@param work hh.ui.Work
---@return hh.ui.Roster
function Roster.new(work)
  local acl = { drivers = {}, sudoers = {} }
  return setmetatable({ members = {}, acl = acl, work = work, turns = {}, count = 0 }, Roster)
end

---People get the colours in turn, so that in a small room no two share one.
---@param name string
---@param theme hh.ui.Theme
---@return integer style
function Roster:style(name, theme)
  if derived(self.members).agents[name] then
    return theme.agent
  elseif not self.turns[name] then
    if self.count == REMEMBERED then
      self.turns, self.count = {}, 0
    end
    self.count = self.count + 1
    self.turns[name] = self.count
  end
  return theme.names[(self.turns[name] - 1) % #theme.names + 1]
end

---The owner, then drivers, then agents, then the rest: whoever matters most stays in view.
---@private
---@return { name: string, kind: string }[]
function Roster:ordered()
  local known = derived(self.members)
  if known.owner == self.acl.owner and known.drivers == table.concat(self.acl.drivers, " ") then
    return known.ordered
  end
  local owners, drivers, agents, watchers = {}, {}, {}, {}
  for _, member in ipairs(self.members) do
    if member.name == self.acl.owner then
      table.insert(owners, member)
    elseif tables.find(self.acl.drivers, member.name) then
      table.insert(drivers, member)
    elseif member.kind == "agent" then
      table.insert(agents, member)
    else
      table.insert(watchers, member)
    end
  end
  known.owner, known.drivers = self.acl.owner, table.concat(self.acl.drivers, " ")
  known.ordered = tables.join(owners, drivers, agents, watchers)
  return known.ordered
end

---@private
---@param member { name: string, kind: string }
---@param theme hh.ui.Theme
---@param width integer the least for the name
---@return hh.ui.Spans
function Roster:spans(member, theme, width)
  local name, acl = member.name, self.acl
  local spans = { { name .. (" "):rep(width - term.width(name)), self:style(name, theme) } }
  for _, badge in ipairs({
    { "owner", theme.owner, name == acl.owner },
    { "agent", theme.muted, member.kind == "agent" },
    { "driver", theme.driver, name ~= acl.owner and tables.find(acl.drivers, name) },
    { "sudo", theme.sudo, name ~= acl.owner and tables.find(acl.sudoers, name) },
    { "working", theme.working, self.work:agents()[name] },
  }) do
    local word, style, earned = table.unpack(badge)
    if earned then
      table.insert(spans, { " " .. word, style })
    end
  end
  return spans
end

---The names of those with drive under one label, for a row that has no room for each one's badges.
---@private
---@param members { name: string, kind: string }[] in order
---@param theme hh.ui.Theme
---@param width integer
---@return hh.ui.Spans
function Roster:drivers(members, theme, width)
  local drivers = tables.filter(members, function(member)
    return tables.find(self.acl.drivers, member.name)
  end)
  local others = #members - #drivers
  local spans, rest = { { "drive:", theme.driver } }, others > 0 and (" · %d more"):format(others) or ""
  for index, member in ipairs(drivers) do
    local longer = tables.join(spans, { { " " .. member.name, self:style(member.name, theme) } })
    if words.width(longer) + term.width(rest) + (index < #drivers and #" +100" or 0) > width then
      table.insert(spans, { (" +%d"):format(#drivers - index + 1), theme.driver })
      break
    end
    spans = longer
  end
  return tables.join(spans, { { rest, theme.muted } })
end

---As many members as fit in one row. Drivers are always named, or counted apart from the rest.
---@private
---@param theme hh.ui.Theme
---@param width integer
---@return hh.ui.Spans
function Roster:fit(theme, width)
  local spans, members = {}, self:ordered()
  for index, member in ipairs(members) do
    local longer = tables.join(spans, index > 1 and { { " · ", theme.border } } or {}, self:spans(member, theme, 0))
    if words.width(longer) + (index < #members and #" +100" or 0) > width then
      if tables.find(self.acl.drivers, member.name) then
        return self:drivers(members, theme, width)
      end
      return tables.join(spans, { { (" +%d"):format(#members - index + 1), theme.muted } })
    end
    spans = longer
  end
  return spans
end

---`fit`, cached, since it costs as much as the rest of a screen.
---@param theme hh.ui.Theme the same at every call
---@param width integer
---@return hh.ui.Spans
function Roster:row(theme, width)
  local last, key = self.last, width .. " " .. table.concat(tables.keys(self.work:agents()), " ")
  if not (last and last.members == self.members and last.acl == self.acl and last.key == key) then
    last = { members = self.members, acl = self.acl, key = key, spans = self:fit(theme, width) }
    self.last = last
  end
  return last.spans
end

---One member a row.
---@param theme hh.ui.Theme
---@param most integer rows
---@return hh.ui.Spans[]
function Roster:list(theme, most)
  local members, rows, width = self:ordered(), {}, 0
  local shown = #members > most and most - 1 or #members
  for index = 1, shown do
    width = math.max(width, term.width(members[index].name) + 1)
  end
  for index = 1, shown do
    rows[index] = self:spans(members[index], theme, width)
  end
  if shown < #members then
    local near = table.move(members, shown + 1, #self.acl.drivers + 1, 1, {}) -- those with drive come first
    local drivers = tables.filter(near, function(member)
      return tables.find(self.acl.drivers, member.name)
    end)
    local driving = drivers[1] and (", %d with drive"):format(#drivers) or ""
    table.insert(rows, { { ("and %d more%s (/who)"):format(#members - shown, driving), theme.muted } })
  end
  return rows
end

return Roster
