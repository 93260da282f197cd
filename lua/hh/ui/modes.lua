-- What the interface sets in a terminal, and how that is undone.
local modes = {}

-- The title, saved; the other screen; extended keys, in kitty's way and in xterm's; and which colours the terminal has.
modes.ENTER = "\27[22;2t\27[?1049h\27[>5u\27[>4;2m\27]10;?\27\\\27]11;?\27\\"

---Undoes every mode that the interface can set. A terminal that saves no title is left with none.
modes.RESTORE = "\27]2;\7\27[23;2t"
  .. "\27[<u\27[>4m\27[m\27[?7h\27[?1l\27>\27[?1000l\27[?1002l\27[?1003l\27[?1004l\27[?1006l\27[?2004l\27[0 q\27[?25h\27[?1049l"

return modes
