-- `room.comments`: /comment, and /review, which gives a diff's comments to its agent.
local Comments = require("hh.agent.comments")
local fiber = require("hh.async.fiber")
local patch = require("hh.util.patch")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local TEXT_BYTES = 1000
local TASK = 'task: task|"all" -- whose diff'
local LEAD = "Deal with each of these review comments on %s. Each quotes its line of the diff."
local PLACE = "PATH:LINE is as in app.py:12. For a removed line, put a minus before its old number."

---@param task integer|"all"
---@return string
local function subject(task)
  return task == "all" and "the whole change" or "task " .. task
end

---@param comment hh.Comment
---@return string
local function place_of(comment)
  return ("%s:%d"):format(comment.path, comment.line)
end

---@param comments hh.Comment[]
---@return string as the agent reads them
local function format_comments(comments)
  local parts = tables.map(comments, function(comment)
    local where = comment.line < 0 and ("%s, removed line %d"):format(comment.path, -comment.line) or place_of(comment)
    -- Later lines are indented, so that they cannot pass for another person's comment.
    return ("%s\n| %s\n%s: %s"):format(where, comment.quote, comment.from, (comment.text:gsub("\n", "\n  ")))
  end)
  return table.concat(parts, "\n\n")
end

---@param diff string of that path
---@param path string
---@param number integer
---@return hh.PatchLine?
local function find_line(diff, path, number)
  local files = tables.filter(patch.parse(diff), function(file)
    return (file.name or path) == path -- and not one in a folder of that name
  end)
  return tables.lookup(patch.lines(files), "number", number)
end

---@param house hh.House
return function(house)
  local room, tasks = house.room, house.agents.list
  local comments, verb, sending = Comments.new(room, tasks), room.verbs:group("comments"), {}

  ---A try's tasks share one diff, and so their comments.
  ---@param member hh.Member
  ---@param task integer|"all"
  ---@return integer|"all"|nil key
  ---@return string? problem
  local function key_of(member, task)
    if task == "all" then
      return task
    end
    local summary = tasks:get(task --[[@as integer]])
    if not (summary and room.journal:shows(member, summary.opening)) then
      return nil, ("There is no task %d. /tasks lists them."):format(task)
    end
    return tables.at(summary, "fork") or task
  end

  ---@param member hh.Member
  ---@param task integer|"all"
  ---@return string? start of the command that gives its follow-up
  local function follow_up(member, task)
    local try = task ~= "all" and house.tries:of(task --[[@as integer]])
    if try and try:facts().state ~= "merged" then
      return "/try " .. try.id
    end
    local named = tables.filter(tasks:shown_to(member), function(summary)
      return summary.task == task or task == "all" and (summary.files or 0) > 0
    end)
    local agent = tables.at(named[#named], "name") or house.handle.agents:choose()
    return agent and "/ai " .. agent
  end

  ---The follow-up runs with the sender's rights, so they must have seen any words of someone who has fewer.
  ---@param call hh.VerbCall
  ---@param task integer|"all"
  ---@param open hh.Comment[]
  ---@return string? problem
  local function confirm_untrusted(call, task, open)
    local untrusted = tables.filter(open, function(comment)
      -- An earlier guest may have had a name that is not proven.
      local is_own = comment.from == call.member.name and (call.member.proven or not call.member:has("drive"))
      return not (is_own or comment.driver and room.acl:has(comment.from, "drive"))
    end)
    local shown = text.visible(format_comments(untrusted))
    if not untrusted[1] then
      return nil
    elseif not call.client.screen then
      return ("%s\n\nThose are not a driver's. /review %s yes sends them in your name."):format(shown, task)
    elseif not room:ask("These are not a driver's. Send them in your name?\n" .. shown, { client = call.client }) then
      return "Nothing was sent. /comment remove NUMBER takes a comment away."
    end
  end

  room.verbs:add("comment", {
    command = "comment",
    usage = "TASK|all PATH:LINE TEXT",
    summary = "Comment on a line of a diff, for everyone to see. For a removed line, LINE is minus its old number.",
    args = { TASK, 'place: string -- such as "app.py:12"', "words: text" },
    returns = "comment?: hh.Comment",
    run = function(call, given, place, words)
      local task, problem = key_of(call.member, given)
      local path, digits = place:match("^(.+):(%-?%d+)$")
      local number = math.tointeger(tonumber(digits))
      if not (task and number) then
        return nil, problem or PLACE
      elseif #words > TEXT_BYTES or not words:find("%S") then
        return nil, ("A comment needs some words, and holds %d bytes at most."):format(TEXT_BYTES)
      end
      path = path:gsub("^%./", "")
      local diff, cause = house.handle.changes:diff(task, { path })
      local line = diff and find_line(diff, path, number)
      if not line then
        local absent = "The diff does not show %s. /diff %s has each line's number."
        return nil, cause or absent:format(text.brief(place, 200), task)
      end
      line.text = room.journal.mask(line.text) -- a cut secret could not be masked
      local about = { task = task, path = path, line = number, quote = patch.quote(line), text = words }
      return comments:add(tables.merge(about, { from = call.member.name, driver = call.member:has("drive") == true }))
    end,
    reply = function(call, comment, problem)
      if comment then
        call.result.comment = comment.id
        local news = "%s commented on %s, %s: %s"
        room:notice("info", news:format(comment.from, subject(comment.task), place_of(comment), comment.text))
      end
      return comment and true, problem
    end,
  })
  verb("remove", {
    command = "comment remove",
    summary = "Take away a comment of yours. A driver may take away anyone's.",
    args = { "number: integer" },
    returns = "ok?: boolean",
    run = function(call, id)
      local comment = tables.lookup(comments:list(call.member), "id", id)
      if not comment then
        return nil, ("There is no comment %d."):format(id)
      elseif comment.from ~= call.member.name and not call.member:has("drive") then
        return nil, ("That comment is %s's. Only they or a driver can take it away."):format(comment.from)
      end
      comments:remove(comment)
      return true
    end,
  })
  verb("list", {
    args = { 'task?: task|"all" -- by default, every diff\'s' },
    returns = "comments: hh.Comment[] -- oldest first",
    anyone = true,
    run = function(call, task)
      return comments:list(call.member, task and (key_of(call.member, task) or task))
    end,
  })
  room.verbs:add("review", {
    command = "review",
    summary = "Give a diff's comments to its agent, as one follow-up. `yes` includes watchers' without asking.",
    args = { TASK, 'sure?: "yes"' },
    returns = "id?: integer -- the follow-up's",
    run = function(call, given, sure)
      local task, problem = key_of(call.member, given)
      if not task or sending[task] then
        return nil, problem or "Someone is sending those comments now."
      end
      local open = tables.filter(comments:list(call.member, task), function(comment)
        return not comment.sent
      end)
      local command = follow_up(call.member, task)
      if not open[1] then
        return nil, ("No comment is waiting. /diff %s shows the lines to comment on."):format(task)
      elseif not command then
        return nil, "No agent has changed a file yet, so give one the task with /ai."
      end
      sending[task] = true
      local _ <close> = fiber.defer(function()
        sending[task] = nil
      end)
      problem = not sure and confirm_untrusted(call, task, open) or nil
      if problem then
        return nil, problem
      end
      -- As a command, so that the policy judges it like any other follow-up.
      local line, result = ("%s !%s\n\n%s"):format(command, LEAD:format(subject(task)), format_comments(open)), {}
      local _, reply = room.commands:run(call.client, line, result)
      if result.task then
        comments:mark_sent(open, result.task)
        for _, begun in ipairs(house.agents:tasks({ id = result.task })) do
          begun.own_words = ""
        end
      end
      return result.task, not result.task and reply or nil
    end,
    reply = function(call, id, problem)
      call.result.task = id
      return id and true, problem
    end,
  })
end
