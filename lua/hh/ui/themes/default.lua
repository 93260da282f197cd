-- The default theme. It keeps the terminal's background and mostly uses its sixteen colours, so it
-- suits light and dark ones. Each entry is an hh.core.Look.
return {
  text = {},
  muted = { fg = 244 },
  border = { fg = 240 },
  title = { bold = true },
  focus = { fg = 6, bold = true }, -- the pane that has the keyboard, and keys in hints
  driving = { fg = 2, bold = true },
  cursor = { reverse = true }, -- the shell's, as a watcher sees it
  selected = { reverse = true },
  match = { fg = 16, bg = 179, underline = true }, -- of a search
  tab_current = { reverse = true },
  tab_driving = { fg = 2, bold = true, reverse = true },
  hand = { fg = 3, bold = true },

  names = { { fg = 3 }, { fg = 12 }, { fg = 9 }, { fg = 2 }, { fg = 6 }, { fg = 13 } },
  agent = { fg = 5, bold = true },
  mention = { bold = true },
  info = { fg = 244 },
  warn = { fg = 3 },
  error = { fg = 1 },

  -- An agent's work.
  tool = { fg = 6 },
  output = { fg = 244 },
  note = { fg = 244 },
  done = { fg = 2 },
  failed = { fg = 1 },

  -- Markdown, and diffs.
  strong = { bold = true },
  emphasis = { italic = true },
  code = { fg = 12 },
  added = { fg = 2 },
  removed = { fg = 1 },
  hunk = { fg = 6 },
  comment = { fg = 3 },

  owner = { fg = 244 },
  driver = { fg = 2 },
  sudo = { fg = 1 },
  working = { fg = 3 },

  bar = { fg = 250, bg = 236 },
  bar_key = { fg = 255, bg = 236, bold = true },
  bar_warn = { fg = 215, bg = 236 },
  bar_room = { fg = 16, bg = 73, bold = true },
  bar_driving = { fg = 16, bg = 108, bold = true },
  question = { fg = 16, bg = 179 },
  question_key = { fg = 16, bg = 179, bold = true },
  question_more = { fg = 179, bg = 16, bold = true }, -- says that part of a question is out of view
}
