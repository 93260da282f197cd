-- People's comments on the lines of a diff. The journal keeps them, and every screen is told of each change.
local tables = require("hh.util.tables")

local MOST_KEPT, MOST_OPEN = 200, 50 -- in the room, and unsent on one diff
local ENDED_WELL = { "ok", "max_turns" }

---@class hh.Comment
---@field id integer
---@field task integer|"all" whose diff it is on
---@field path string
---@field line integer in the new file; for a removed line, minus that in the old one
---@field quote string the start of that line, with its sign
---@field text string
---@field from string
---@field driver boolean its writer had drive
---@field opening integer the room's
---@field sent? integer the follow-up that was given it

---@class hh.Comments
---@field private room hh.Room
---@field private tasks hh.TaskList
local Comments = {}
Comments.__index = Comments

---@param room hh.Room
---@param tasks hh.TaskList
---@return hh.Comments
function Comments.new(room, tasks)
  local self = setmetatable({ room = room, tasks = tasks }, Comments)
  room.events:on("connect", function(client)
    local told = {}
    for _, comment in ipairs(self:all()) do
      if not told[comment.task] and room.journal:shows(client.member, comment.opening) then
        told[comment.task] = true
        client:deliver(self:frame(client.member, comment.task))
      end
    end
  end)
  room.events:on("done", function(done)
    local carried = tables.lookup(self:all(), "sent", done.task)
    return carried and self:announce(carried.task)
  end)
  return self
end

---@package
---@return hh.Comment[] oldest first
function Comments:all()
  local all = tables.values(self.room.journal:kept("comments"))
  table.sort(all, function(one, other)
    return one.id < other.id
  end)
  return all
end

---A follow-up that was stopped, refused or cut off has not dealt with its comments, so they can be sent again.
---@private
---@param comment hh.Comment
---@return boolean
function Comments:is_sent(comment)
  local task = self.tasks:get(comment.sent)
  if not task then
    return comment.sent ~= nil
  end
  return task.state ~= "cut off" and (task.state ~= "done" or tables.find(ENDED_WELL, task.status) ~= nil)
end

---@param member hh.Member
---@param task? integer|"all"
---@return hh.Comment[] those that they may see, oldest first
function Comments:list(member, task)
  return tables.map(self:all(), function(comment)
    if (task or comment.task) == comment.task and self.room.journal:shows(member, comment.opening) then
      local shown = tables.merge(comment)
      shown.sent = self:is_sent(comment) and comment.sent or nil
      return shown
    end
  end)
end

---@package
---@param member hh.Member
---@param task integer|"all"
---@return table
function Comments:frame(member, task)
  return { _room = "comments", task = task, list = self:list(member, task) }
end

---@package
---@param task integer|"all"
function Comments:announce(task)
  for _, member in pairs(tables.merge(self.room.members)) do
    member:deliver(self:frame(member, task))
  end
end

---@param fields table a comment's, but for its id and its opening
---@return hh.Comment?
---@return string? problem
function Comments:add(fields)
  local all, journal = self:all(), self.room.journal
  local open = tables.filter(all, function(comment)
    return comment.task == fields.task and not self:is_sent(comment)
  end)
  local spare = tables.first(all, function(comment)
    return self:is_sent(comment) or comment.task ~= "all" and not self.tasks:get(comment.task --[[@as integer]])
  end)
  if #open >= MOST_OPEN then
    return nil, ("That diff has %d comments waiting. /review %s sends them."):format(MOST_OPEN, fields.task)
  elseif #all >= MOST_KEPT and not spare then
    return nil, ("The room has %d comments waiting. Use /review, or /comment remove."):format(MOST_KEPT)
  elseif #all >= MOST_KEPT and spare then
    self:remove(spare)
  end
  local id = (journal:kept("counts").comments or 0) + 1
  local comment = tables.merge(fields, { id = id, opening = journal.opening })
  journal:keep("counts", "comments", id)
  journal:keep("comments", tostring(id), comment)
  self:announce(comment.task)
  return comment
end

---@param comment hh.Comment
function Comments:remove(comment)
  self.room.journal:keep("comments", tostring(comment.id), nil)
  self:announce(comment.task)
end

---@param comments hh.Comment[] of one diff
---@param follow_up integer
function Comments:mark_sent(comments, follow_up)
  local journal = self.room.journal
  for _, comment in ipairs(comments) do
    local kept = journal:kept("comments")[tostring(comment.id)]
    journal:keep("comments", tostring(comment.id), kept and tables.merge(kept, { sent = follow_up }))
  end
  self:announce(comments[1].task)
end

return Comments
