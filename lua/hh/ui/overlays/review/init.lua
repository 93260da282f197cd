-- The overlay of /diff: a cursor goes through files, hunks and lines, to drop them or to comment.
-- Each action is a command, which the room judges as if it had been typed.
local Commands = require("hh.room.commands")
local Editor = require("hh.ui.input.editor")
local patch = require("hh.util.patch")
local rows = require("hh.ui.overlays.review.rows")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local words = require("hh.ui.draw.words")

local CLOSERS = { "escape", "q", "ctrl-c", "f1" }
local STEPS = { up = -1, k = -1, down = 1, j = 1 }
local JUMPS = { n = { "hunk", 1 }, p = { "hunk", -1 }, ["]"] = { "file", 1 }, ["["] = { "file", -1 } }
local MARGIN, ENTRY_ROWS = 2, 3

---@alias hh.ui.ReviewAction { label: string, question?: string, words: any[] } `words` are its command's

---@class hh.ui.Review
---@field title string
---@field task integer|"all"
---@field caret? { [1]: integer, [2]: integer } where a comment is being typed
---@field private session hh.ui.Session
---@field private frame table
---@field private files hh.ui.ReviewFile[]
---@field private rows hh.ui.ReviewRow[]
---@field private built? { width: integer, comments: hh.Comment[]?, files: table } what the rows were made from
---@field private at integer the cursor's row
---@field private top integer rows scrolled past
---@field private height integer
---@field private entry? { editor: hh.ui.Editor, path: string, line: hh.PatchLine } a comment in the writing
---@field private asking? { text: string, command: string } what a `y` would do
---@field private reply? { [1]: string, [2]: string } how the last action went
local Review = {}
Review.__index = Review

---@param session hh.ui.Session
---@param frame table a `pick` with `files`
---@return hh.ui.Review
function Review.new(session, frame)
  local self = setmetatable({ session = session, task = frame.task, rows = {}, at = 1, top = 0, height = 1 }, Review)
  self:update(frame)
  self:build(select(2, session.canvas:size()))
  return self
end

---Takes a later diff of the same task, and keeps the reader's place.
---@param frame table
function Review:update(frame)
  self.frame, self.title, self.files = frame, frame.title, rows.files(frame)
end

---Asks for the diff again, now that someone has undone or redone part of a task.
---@param task integer
function Review:reload(task)
  local session = self.session
  if self.task == task or self.task == "all" then
    session.reloading = session.reloading + 1
    session.scope:spawn(session.say, session, "/diff " .. self.task, function()
      session.reloading = session.reloading - 1
    end)
  end
end

---@package
---@param width integer
function Review:build(width)
  local built, comments = self.built, self.session.comments[self.session.tries:key_of(self.task)]
  if not (built and built.width == width and built.comments == comments and built.files == self.files) then
    local was = self.rows[self.at]
    self.built = { width = width, comments = comments, files = self.files }
    self.rows = rows.build(self.frame.items[1].body, self.files, comments or {}, width - 2)
    local line = was and was.line and not was.comment and self:find_again(was.file.path, was.line)
    local at = line and self:find(0, 1, function(row)
      return row.line == line
    end)
    self.top, self.at = self.top + (at or self.at) - self.at, math.min(at or self.at, #self.rows)
  end
end

---@private
---@param path string
---@param line hh.PatchLine of an earlier diff
---@return hh.PatchLine?
function Review:find_again(path, line)
  local sections = tables.filter(self.files, function(file)
    return file.path == path
  end)
  return line.number and patch.locate(patch.lines(sections), line.number, patch.quote(line))
end

---@private
---@param from integer
---@param step integer
---@param accept fun(row: hh.ui.ReviewRow): any
---@return integer? index of the next such row
function Review:find(from, step, accept)
  for index = from + step, step > 0 and #self.rows or 1, step do
    if accept(self.rows[index]) then
      return index
    end
  end
end

---@private
---@param step integer
---@param kind string
---@param file? hh.ui.ReviewFile
function Review:jump(step, kind, file)
  local at = self:find(self.at, step, function(row)
    return row.kind == kind and (file or row.file) == row.file
  end)
  self.at, self.top = at or self.at, at and at - 1 - MARGIN or self.top
end

---@param count integer rows forward, or back if negative
function Review:scroll(count)
  self.top, self.at = self.top + count, math.max(math.min(self.at + count, #self.rows), 1)
end

---@param key string
---@return boolean whether the key closes the overlay and then does what it usually does
function Review:yields(key)
  return key == "ctrl-d" and not self.entry
end

---@param pasted string
function Review:paste(pasted)
  return self.entry and self.entry.editor:insert(pasted)
end

---@private
---@param line string
---@param on_failure? function
function Review:run(line, on_failure)
  self.session:say(line, function(ok, reply)
    self.reply = reply ~= "" and { reply:gsub("\n", " "), ok and "muted" or "error" } or nil
    self.session:changed()
    if not ok and on_failure then
      on_failure()
    end
  end)
end

---@private
---@param command string
---@return boolean done what follows a review or a merge is in the chat
function Review:carry_out(command)
  if command:find("^/review") or command:find("^/merge") then
    self.session:say(command)
    return true
  end
  self:run(command)
  return false
end

---Asks whether to run an action's command, or for the one that has none, starts a comment.
---@private
---@param action hh.ui.ReviewAction
function Review:begin(action)
  local row, command = self.rows[self.at], Commands.join(tables.map(action.words, tostring))
  if not action.question then
    self.entry = { editor = Editor.new(), path = assert(row.file).path, line = assert(row.line) }
  elseif command then
    self.asking = { text = action.question, command = command }
  else
    self.reply = { "That file's name cannot be typed in a command.", "error" }
  end
end

---@private
---@return table<string, hh.ui.ReviewAction> by key: what can be done where the cursor is
function Review:actions()
  local row, task, actions = self.rows[self.at], self.task, {}
  local file, line, comment, try = row.file, row.line, row.comment, self.session.tries:unmerged(task)
  local function add(key, label, question, ...)
    actions[key] = { label = label, question = question, words = { ... } }
  end
  if file and line and line.number then
    add("c", "comment")
  end
  local may_drop = task ~= "all" and not (try or self.frame.undone)
  local doubt = file and file.uncertain and " Someone else may have written in this file too." or ""
  if comment then
    add("d", "remove it", ("Remove %s's comment?"):format(comment.from), "/comment", "remove", comment.id)
  elseif may_drop and file and line and line.hunk then
    add("d", "drop hunk", "Drop this hunk?" .. doubt, "/undo", "hunk", task, file.path, line.hunk)
  end
  if may_drop and file then
    add("D", "drop file", ("Drop %s?%s"):format(words.visible(file.path), doubt), "/undo", task, "yes", file.path)
  end
  if may_drop then
    add("u", "undo", "Undo the whole task?", "/undo", task, ".")
  elseif self.frame.undone then
    add("U", "redo", "Bring the task's changes back?", "/redo", task)
  elseif try then
    add("m", "merge", ("Merge try %d?"):format(try.id), "/merge", try.id)
  end
  local unsent = #tables.filter(self.built.comments or {}, function(one)
    return not one.sent
  end)
  if unsent > 0 then
    add("r", "send " .. unsent, ("Give the agent %s?"):format(text.count(unsent, "comment")), "/review", task)
  end
  return actions
end

---@private
---@param key string
function Review:write(key)
  local entry = assert(self.entry)
  local editor, edit = entry.editor, Editor.edits[self.session.keys.chat[key]]
  if key == "escape" or key == "ctrl-c" or key == "enter" and editor:empty() then
    self.entry = nil
  elseif key == "enter" then
    local line = self:find_again(entry.path, entry.line)
    local start = line and Commands.join({ "/comment", tostring(self.task), ("%s:%d"):format(entry.path, line.number) })
    self.reply = not start and { "That line has gone, or its file's name cannot be typed.", "error" } or nil
    if start then
      self.entry = nil
      self:run(("%s %s%s"):format(start, editor.before, editor.after), function()
        self.entry = self.entry or entry
      end)
    end
  elseif edit then
    edit(editor)
  elseif utf8.len(key) == 1 then
    editor:insert(key)
  end
end

---@param key string a key's name, or the text typed
---@return boolean done
function Review:press(key)
  self:build(self.built.width)
  local asking, row, page = self.asking, self.rows[self.at], self.height
  local action = self:actions()[key == "enter" and "c" or key]
  self.asking, self.reply = nil, nil
  if self.entry then
    self:write(key)
  elseif asking then
    return key == "y" and self:carry_out(asking.command)
  elseif key == "/" or tables.find(CLOSERS, key) then
    self.session.editor:insert(key == "/" and key or "")
    return true
  elseif STEPS[key] then
    self.at = math.max(math.min(self.at + STEPS[key], #self.rows), 1)
  elseif JUMPS[key] then
    self:jump(JUMPS[key][2], JUMPS[key][1])
  elseif key == "enter" and row.kind == "listed" then
    self:jump(1, "file", row.file)
  elseif action then
    self:begin(action)
  else
    local all = #self.rows
    self:scroll(({ pageup = -page, pagedown = page, [" "] = page, home = -all, f = -all, ["end"] = all })[key] or 0)
  end
  return false
end

---@return { [1]: string, [2]: string }[] keys and what they do
function Review:hints()
  if self.entry or self.asking then
    return self.entry and { { "Enter", "add the comment" }, { "Esc", "cancel" } } or { { "y", "yes" }, { "n", "no" } }
  end
  self:build(self.built.width)
  local actions = self:actions()
  local keys = tables.map({ "c", "d", "r", "m", "D", "u", "U" }, function(key)
    return actions[key] and { key, actions[key].label }
  end)
  local go = { self.rows[self.at].kind == "listed" and { "Enter", "go there" } or nil }
  local files = self.files[2] and { { "] [", "file" }, { "f", "list" } } or {}
  return tables.join({ { "Esc", "close" }, { "n p", "hunk" } }, go, keys, files)
end

---@private
---@param width integer
---@return hh.ui.Spans[] rows under the diff: a comment in the writing, a question, or the last action's reply
function Review:foot(width)
  local theme, entry, foot = self.session.theme, self.entry, {}
  local said = self.asking and { self.asking.text, "question" } or self.reply or {}
  for _, row in ipairs(said[1] and tables.head(words.wrap(said[1], width - 2), ENTRY_ROWS) or {}) do
    table.insert(foot, { { " " .. row .. " ", theme[said[2]] } })
  end
  if entry then
    local lines, row, col = entry.editor:rows(width - 4, ENTRY_ROWS)
    self.caret = { #foot + row, col + 3 }
    for index, line in ipairs(lines) do
      table.insert(foot, { { index == 1 and " › " or "   ", theme.focus }, { line, theme.text } })
    end
  end
  return foot
end

---@param session hh.ui.Session
---@param area hh.ui.Area
---@return string position which rows are in view, if not all
function Review:draw(session, area)
  self:build(area.cols)
  self.caret = nil
  local canvas, theme, all, foot = session.canvas, session.theme, self.rows, self:foot(area.cols)
  self.height = math.max(area.rows - #foot, 1)
  self.top = math.max(math.min(self.top, #all - self.height, self.at - 1), self.at - self.height, 0)
  local last, chosen = math.min(self.top + self.height, #all), all[self.at]
  -- A question about a hunk shows how far that reaches.
  local hunk = self.asking and self.asking.command:find("^/undo hunk") and chosen.line.hunk
  for index = self.top + 1, last do
    local row, at = all[index], area.row + index - self.top - 1
    if index == self.at or hunk and row.file == chosen.file and row.line and row.line.hunk == hunk then
      canvas:put(at, area.col, "▌", theme.focus)
    end
    words.put(canvas, at, area.col + 1, words.styled(row.pieces, theme), area.cols - 1)
  end
  for index, spans in ipairs(foot) do
    words.put(canvas, area.row + self.height + index - 1, area.col, spans, area.cols)
  end
  self.caret = self.caret and { area.row + self.height + self.caret[1] - 1, area.col + self.caret[2] - 1 }
  return #all > self.height and ("%d–%d of %d"):format(self.top + 1, last, #all) or ""
end

return Review
