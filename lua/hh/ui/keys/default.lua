-- The key bindings. A key maps to an action in ui/input/actions.lua, an edit in ui/input/editor.lua, a slash
-- command such as "/who", or a function that gets the hh.ui.Session. `false` unbinds it.
return {
  -- In force in both modes, so these are the only keys that do not reach the shell.
  always = {
    f2 = "drive",
    ["ctrl-]"] = "drive",
    f3 = "zoom_shell",
    f6 = "next_terminal", -- these three only while there are several terminals
    ["shift-f6"] = "previous_terminal",
    f9 = "overview",
    f7 = "yes", -- these two only while a question is open
    f8 = "no",
    f12 = "panic", -- only for the owner
    ["shift-f3"] = "copy_shell",
    ["shift-f5"] = "take_copy", -- only while a program's copy is on offer
    ["shift-pageup"] = "shell_up",
    ["shift-pagedown"] = "shell_down",
  },

  -- While driving.
  shell = {},

  chat = {
    f1 = "help",
    f4 = "zoom_chat",
    f5 = "copy",
    ["shift-f4"] = "copy_chat",
    ["ctrl-t"] = "tries",
    ["ctrl-o"] = "unfold",
    ["ctrl-r"] = "search_chat",
    ["ctrl-s"] = "search_shell",
    ["alt-c"] = "take_copy",
    ["alt-="] = "grow_chat",
    ["alt--"] = "shrink_chat",
    ["shift-left"] = "pan_left",
    ["shift-right"] = "pan_right",
    ["ctrl-v"] = "send_key",
    ["ctrl-q"] = "send_key", -- for terminals in which Ctrl-V pastes
    ["ctrl-g"] = "send_functions",
    enter = "send",
    ["ctrl-enter"] = "send",
    tab = "complete",
    pageup = "page_up",
    pagedown = "page_down",
    ["alt-up"] = "shell_up",
    ["alt-down"] = "shell_down",
    escape = "latest",
    ["ctrl-c"] = "cancel",
    ["ctrl-d"] = "delete_or_quit",
    ["ctrl-l"] = "redraw",

    left = "left",
    right = "right",
    home = "home",
    ["end"] = "finish",
    up = "older",
    down = "newer",
    backspace = "backspace",
    delete = "delete",
    ["ctrl-a"] = "home",
    ["ctrl-b"] = "left",
    ["ctrl-e"] = "finish",
    ["ctrl-f"] = "right",
    ["ctrl-h"] = "backspace",
    ["ctrl-j"] = "send",
    ["ctrl-k"] = "cut_to_end",
    ["ctrl-n"] = "newer",
    ["ctrl-p"] = "older",
    ["ctrl-u"] = "cut_to_start",
    ["ctrl-w"] = "cut_word",
    ["ctrl-y"] = "yank",
    ["ctrl-left"] = "word_left",
    ["ctrl-right"] = "word_right",
    ["alt-b"] = "word_left",
    ["alt-f"] = "word_right",
    ["alt-d"] = "cut_next_word",
    ["alt-backspace"] = "cut_word",
    ["alt-enter"] = "newline",
    ["shift-enter"] = "newline",
  },
}
