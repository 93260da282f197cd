-- The band that shows the open question: its words and its diff, scrolled if they are long, then its keys.
local diff = require("hh.ui.draw.diff")
local tables = require("hh.util.tables")
local words = require("hh.ui.draw.words")

---@param question hh.ui.Question
---@param theme hh.ui.Theme
---@param width integer
---@return hh.ui.Spans[]
local function body_rows(question, theme, width)
  local rows = tables.map(words.wrap(words.visible(question.text), width - 2), function(row)
    return { { " " .. row .. " ", theme.question } }
  end)
  for _, pieces in ipairs(question.diff and diff.rows(question.diff, width - 2) or {}) do
    local spans = tables.join({ { " ", theme.text } }, words.styled(pieces, theme))
    table.insert(spans, { (" "):rep(width - words.width(spans)), theme.text })
    table.insert(rows, spans)
  end
  return rows
end

---Every key that answers, on as many rows as that takes.
---@param session hh.ui.Session
---@param width integer
---@return hh.ui.Spans[]
local function key_rows(session, width)
  local prompt, theme, rows = session.prompt, session.theme, { {} }
  local question = prompt.open[1]
  local keys = question.secret and { { "Enter", "send" }, { "Esc", "cancel" } } or question.choices
  if not prompt.focused then
    keys = { { session:key("yes"), question.secret and "answer" or "yes" }, { session:key("no"), "no" } }
  end
  for _, key in ipairs(tables.join(keys, { prompt.open[2] and { "+" .. #prompt.open - 1, "waiting" } })) do
    local spans = { { " " .. key[1], theme.question_key }, { (" %s "):format(key[2]), theme.question } }
    if rows[#rows][1] and words.width(rows[#rows]) + words.width(spans) > width then
      rows[#rows + 1] = {}
    end
    rows[#rows] = tables.join(rows[#rows], spans)
  end
  return rows
end

---The row that says how much is out of view, and how to see it.
---@param session hh.ui.Session
---@param above integer
---@param below integer
---@return hh.ui.Spans
local function scroll_hint(session, above, below)
  local parts = tables.join({ below > 0 and ("↓ %d more"):format(below) or nil }, {
    above > 0 and ("↑ %d more"):format(above) or nil,
  })
  local keys = session.driving and session:key("drive") .. " to read it all"
    or session:key(below > 0 and "page_down" or "page_up") .. " scrolls"
  return { { (" %s · %s "):format(table.concat(parts, ", "), keys), session.theme.question_more } }
end

---@param session hh.ui.Session
---@param width integer
---@return hh.ui.Spans[] rows
return function(session, width)
  local question = session.prompt.open[1]
  if not question then
    return {}
  elseif not question.view or question.view.width ~= width then
    local top = question.view and question.view.top or 0
    question.view = { width = width, rows = body_rows(question, session.theme, width), top = top }
  end
  local view, keys = assert(question.view), key_rows(session, width)
  local most = math.max(session.canvas:size() - 4 - #keys, 2)
  local rows = tables.join(#view.rows <= most and view.rows or {})
  view.height = #view.rows > most and most - 1 or nil
  if view.height then
    view.top = math.max(math.min(view.top, #view.rows - view.height), 0)
    table.move(view.rows, view.top + 1, view.top + view.height, 1, rows)
    table.insert(rows, scroll_hint(session, view.top, #view.rows - view.top - view.height))
  end
  if not keys[2] and words.width(rows[#rows]) + words.width(keys[1]) <= width then
    rows[#rows] = tables.join(rows[#rows], table.remove(keys))
  end
  return tables.join(rows, keys)
end
