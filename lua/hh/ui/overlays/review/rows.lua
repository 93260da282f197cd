-- A diff under review, as rows: its remarks, its list of files, then each file with its comments in place.
local diff = require("hh.ui.draw.diff")
local patch = require("hh.util.patch")
local tables = require("hh.util.tables")
local words = require("hh.ui.draw.words")

local MARKS = { added = { "A", "added" }, deleted = { "D", "removed" }, changed = { "M", "hunk" } }
local UNCERTAIN = { "  ? uncertain", "warn" }

---@class hh.ui.ReviewFile: hh.DiffFile
---@field lines hh.PatchLine[]

---@class hh.ui.ReviewRow
---@field pieces hh.ui.Pieces
---@field kind? "listed"|"file"|"hunk"|"line"|"comment" on the first row of each thing
---@field file? hh.ui.ReviewFile
---@field line? hh.PatchLine
---@field comment? hh.Comment

local rows = {}

---@param frame table a `pick` with `files`, which are in the order of its patch
---@return hh.ui.ReviewFile[]
function rows.files(frame)
  local sections, files = patch.parse(frame.items[1].diff or ""), {}
  for index = 1, math.max(#frame.files, #sections) do
    local section = sections[index] or { lines = {} }
    local listed = frame.files[index] or { path = section.name or "", status = "changed" }
    files[index] = tables.merge(listed, { lines = section.lines })
  end
  return files
end

---@param file hh.ui.ReviewFile
---@return hh.ui.Pieces
local function facts_of(file)
  local is_counted = file.added and file.added + file.removed > 0
  local counts = is_counted and { { "  +" .. file.added, "added" }, { " −" .. file.removed, "removed" } } or {}
  return tables.join(counts, { file.uncertain and UNCERTAIN or nil })
end

---@param files hh.ui.ReviewFile[]
---@param comments hh.Comment[]
---@return table<table|string, hh.Comment[]> by their line; or by their file, or under "lost", if that has gone
local function place(files, comments)
  local places = {}
  for _, comment in ipairs(comments) do
    local sections = tables.filter(files, function(file)
      return file.path == comment.path
    end)
    local key = patch.locate(patch.lines(sections), comment.line, comment.quote) or sections[1] or "lost"
    places[key] = tables.join(places[key] or {}, { comment })
  end
  return places
end

---@param remarks string?
---@param files hh.ui.ReviewFile[]
---@param comments hh.Comment[]
---@param width integer
---@return hh.ui.ReviewRow[]
function rows.build(remarks, files, comments, width)
  local all, places, digits = {}, place(files, comments), 2
  ---@param own hh.ui.Pieces[]
  ---@param about? table
  local function add(own, about)
    for index, pieces in ipairs(own) do
      local row = tables.merge(about, { pieces = pieces })
      row.kind = index == 1 and row.kind or nil
      table.insert(all, row)
    end
  end
  ---@param pieces hh.ui.Pieces
  ---@param about? table
  local function add_wrapped(pieces, about)
    local own = {}
    words.wrap_pieces(pieces, width, own, 2)
    add(own, about)
  end
  ---@param key table|string
  ---@param file? hh.ui.ReviewFile
  ---@param line? hh.PatchLine
  local function add_comments(key, file, line)
    for _, comment in ipairs(places[key] or {}) do
      local where = line and "" or (", on %s:%d, which has changed"):format(comment.path, comment.line)
      local said = ("%s%s%s: %s"):format(comment.from, where, comment.sent and " (sent)" or "", comment.text)
      local own = tables.map(words.wrap(words.visible(said), width - digits - 3), function(row)
        return { { (" "):rep(digits + 1) .. "┃ " .. row, comment.sent and "muted" or "comment" } }
      end)
      add(own, { kind = "comment", file = file, line = line, comment = comment })
    end
  end
  for _, line in ipairs(patch.lines(files)) do
    digits = math.max(digits, #tostring(math.abs(line.number or 0)))
  end

  for remark in words.visible(remarks or ""):gmatch("[^\n]+") do
    add_wrapped({ { remark, "warn" } })
  end
  for _, file in ipairs(files[2] and files or {}) do
    local name = { MARKS[file.status] or MARKS.changed, { " " .. words.visible(file.path) } }
    add_wrapped(tables.join(name, facts_of(file)), { kind = "listed", file = file })
  end
  add_comments("lost")
  for _, file in ipairs(files) do
    add({ all[1] and {} })
    add_wrapped(tables.join({ { words.visible(file.path), "strong" } }, facts_of(file)), { kind = "file", file = file })
    add_comments(file, file)
    if file.omitted and not file.lines[1] then
      add_wrapped({ { file.omitted, "muted" } }, { file = file })
    end
    for _, line in ipairs(file.lines) do
      local own = line.kind ~= "title" and line.kind ~= "header" and diff.line(line, width - digits - 1) or {}
      for index, pieces in ipairs(own) do
        local number = index == 1 and line.number and math.abs(line.number) or ""
        table.insert(pieces, 1, { ("%" .. digits .. "s "):format(number), "muted" })
      end
      add(own, { kind = line.kind == "hunk" and "hunk" or "line", file = file, line = line })
      add_comments(line, file, line)
    end
  end
  add({ not all[1] and { { "Nothing has changed.", "muted" } } or nil })
  return all
end

return rows
