local cells = require("spec.support.cells")
local tables = require("hh.util.tables")
local term = require("hh.core.term")

local function fed(rows, cols, bytes)
  local screen = term.screen(rows, cols, 5)
  return screen, screen:feed(bytes)
end

local function style(sgr)
  return select(2, fed(1, 4, ("\27[%smx"):format(sgr)):cell(1, 1))
end

describe("a screen", function()
  it("keeps a bounded scrollback, which the alternate screen leaves alone", function()
    local screen = fed(2, 10, "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n8\r\n9")
    screen:feed("\27[?1049h\r\na\r\nb\r\nc")
    assert.equal("b\nc", screen:text())
    screen:feed("\27[?1049l!")
    assert.equal("3\n4\n5\n6\n7\n8\n9!", screen:text(true))
    assert.same({ 5, 7 }, { screen:scrollback() })
    screen:feed("\27[3J")
    assert.equal("8\n9!", screen:text(true))
  end)

  it("reads every spelling of a colour", function()
    assert.equal(term.style({ fg = 1, bg = 12, bold = true }), style("1;31;104"))
    assert.equal(term.style({ fg = 200, underline = true }), style("38;5;200;4"))
    for _, sgr in ipairs({ "48;2;1;2;3", "48:2:1:2:3", "48:2::1:2:3", "4;4:0;58;5;1;48;2;1;2;3" }) do
      assert.equal(term.style({ bg = "#010203" }), style(sgr), sgr)
    end
  end)

  it("answers each query once", function()
    local screen, reply = fed(5, 20, "ab\27[6n\27[c\27[5n\27[18t\27[?2004$p")
    assert.equal("\27[1;3R\27[?62;22c\27[0n\27[8;5;20t\27[?2004;2$y", reply)
    assert.is_nil(screen:feed("x"))
  end)

  it("answers what programs wait on, in the order asked", function()
    for query, answer in pairs({
      ["\27]11;?\7\27[c"] = "\27]11;rgb:ffff/fefe/fdfd\7\27[?62;22c",
      ["\27]10;?;?\27\\"] = "\27]10;rgb:0101/0202/0303\27\\\27]11;rgb:ffff/fefe/fdfd\27\\",
      ["\27]4;1;?;196;?;999;?\7"] = "\27]4;1;rgb:cdcd/0000/0000\7\27]4;196;rgb:ffff/0000/0000\7",
      ["\27[?996n"] = "\27[?997;2n",
      ["\27]52;c;?\7"] = "\27]52;c;\7",
      ["\27[>q\27[=c"] = "\27P>|hh\27\\\27P!|00000000\27\\",
      ["\27P+q544e\27\\\27P$qm\27\\"] = "\27P0+r\27\\\27P0$r\27\\",
      ["\27[14t\27[16t\27[?6n"] = "\27[4;80;160t\27[6;16;8t\27[?1;1R",
      ["\27[4$p\27[?1049$p\27[?2026$p"] = "\27[4;2$y\27[?1049;2$y\27[?2026;0$y",
      ["\27[>31u\27[?u\27[>0u\27[?u\27[<u\27[?u\27[=1;3u\27[?u"] = "\27[?1u\27[?0u\27[?1u\27[?0u",
      ["\27[?1049h\27[>1u\27[?1049l\27[?u"] = "\27[?0u",
      ["\27]133;C\7\27[>1u\27]133;A\7\27[?u"] = "\27[?0u",
      ["\27[>4;2m\27[?4m\27[>4m\27[?4m"] = "\27[>4;2m\27[>4;0m",
    }) do
      local screen = term.screen(5, 20)
      screen:colours(0x010203, 0xfffefd)
      assert.equal(answer, screen:feed(query))
    end
  end)

  it("keeps every cell of its scrollback, up to 16 MiB", function()
    local line = "a\27[31m日e\u{301}\27[44m\27[K\27[m"
    local screen, shown = fed(1, 8, line .. "\r\n"), fed(1, 8, line)
    for col = 1, 8 do
      assert.same({ shown:cell(1, col) }, { screen:cell(0, col) })
    end
    local full <close> = term.screen(1, 1000, 10000)
    full:feed("é\27[999b\r\n" .. ("é\27[999b\r\n"):rep(3000))
    assert.equal((16 << 20) // 9024, (full:scrollback()))
  end)

  it("keeps joiners, and paints them only where they cannot move a border", function()
    for text, painted in pairs({
      ["می\u{200c}خواهم"] = "می\u{200c}خواهم",
      ["ශ්\u{200d}රී"] = "ශ්\u{200d}රී",
      ["ශ්\u{200d}│"] = "ශ්│",
      ["👩\u{200d}💻"] = "👩💻",
    }) do
      local screen = fed(1, 20, text)
      assert.same({ text, painted }, { screen:text(), fed(1, 20, term.painter():paint(screen)):text() })
    end
  end)

  it("tracks input modes, and a reset clears them", function()
    local screen = fed(5, 20, "\27[?1;1002;1004;1006;2004;1049h\27=\27[?25l\27[5 q")
    local on = { alternate = true, application_cursor = true, application_keypad = true, paste = true }
    assert.same(
      tables.merge(on, { focus = true, sgr_mouse = true, mouse = 1002, shape = 5, cursor = false, busy = false }, {
        jobs = false,
        kitty_keys = false,
        other_keys = 0,
      }),
      screen:modes()
    )
    screen:reset()
    assert.same(term.screen(1, 2):modes(), screen:modes())
  end)

  it("blanks the other half of a wide character that is overwritten", function()
    assert.equal(" x y\n本", fed(2, 7, "日本語\27[2Gx\27[4Gy\27[P\27[P\27[P\27[4Gy\27[7G本"):text())
  end)

  it("rewraps on a resize, and carries the cursor along", function()
    local screen = fed(3, 10, "first\r\n0123456日本語\r\n$ ")
    screen:resize(3, 20)
    assert.equal("first\n0123456日本語\n$", screen:text())
    screen:resize(2, 4)
    screen:feed("x")
    assert.equal("firs\nt\n0123\n456\n日本\n語\n$ x", screen:text(true))
    screen:resize(4, 20)
    assert.equal("first\n0123456日本語\n$ x\n", screen:text(true))
  end)

  it("rewraps a line that was overwritten to its end in insert mode", function()
    local screen = fed(3, 4, "abcdef\27[H\27[4hwxyz")
    screen:resize(3, 8)
    assert.equal("wxyzef\n\n", screen:text())
  end)

  it("stays clear through a resize after a clear", function()
    local screen = fed(3, 10, "1\r\n2\r\n3\r\n4\27[H\27[2J$ ")
    screen:resize(5, 12)
    assert.equal("$\n\n\n\n", screen:text())
  end)

  it("crops the alternate screen, and rewraps the one behind it", function()
    local screen = fed(2, 6, "abcde\27[?1049h\27[Hab日本")
    screen:resize(2, 3)
    assert.equal("ab\n", screen:text())
    screen:feed("\27[?1049l!")
    assert.equal("abc\nde!", screen:text())
  end)

  it("raises when it is used after closing", function()
    local screen = term.screen(2, 2)
    screen:close()
    assert.error_matches(function()
      screen:feed("x")
    end, "closed")
  end)
end)

describe("hostile output", function()
  local NASTY = tables.join(cells.STYLES, {
    function()
      return string.char(math.random(0, 255))
    end,
    function()
      return utf8.char(math.random(0x80, 0x11ffff))
    end,
    function()
      return ("\27[%d;%d%c"):format(math.random(0, 12), math.random(0, 12), math.random(0x40, 0x7e))
    end,
    function()
      return ("\27[99999999999%c"):format(math.random(0x40, 0x7e))
    end,
    function()
      return ("\27[?%d%s"):format(
        ({ 6, 7, 47, 1047, 1048, 1049, 1003, 25, 1 })[math.random(9)],
        math.random(2) == 1 and "h" or "l"
      )
    end,
    function()
      return "\27" .. string.char(math.random(0x20, 0x7e))
    end,
  }, {
    "日本語",
    "\u{301}",
    "text text ",
    "\r\n",
    "\8",
    "\t",
    "\27[4h",
    "\27[4l",
    "\27#8",
    "\27[@",
    "\27[P",
    "\24",
    "\27]52;c;aGk=\7",
  })

  for name, case in pairs({
    ["a clipboard write"] = { "a\27]52;c;aGk=\7b", "ab" },
    ["a title, and a request to report it"] = { "a\27]0;rm -rf\27\\\27[21t\27kname\27\\b", "ab" },
    ["device strings"] = { 'a\27Pq"p\27\\\27_Gi=1\27\\\27Ptmux;x\27\\b', "ab" },
    ["C1 controls and bidi overrides"] = { "a\u{9b}\u{202e}b", "ab" },
    ["broken UTF-8"] = { "\xe6\x97a\xc0\xe0\x80\x80", "\u{fffd}a\u{fffd}\u{fffd}" },
    ["a repeat with nothing before it"] = { "\27[5bx", "x" },
    ["a huge repeat"] = { "x\27[999999999b", ("x"):rep(10) },
    ["a thousand parameters"] = { "\27[" .. ("1;"):rep(1000) .. "mx", "x" },
    ["a pile of marks"] = { "e" .. ("\u{301}"):rep(1000), "e\u{301}\u{301}" },
    ["a string of megabytes"] = { "\27]0;" .. ("x"):rep(4 << 20) .. "\7ok", "ok" },
  }) do
    it("is harmless as " .. name, function()
      local screen, reply = fed(1, 10, case[1])
      assert.same({ case[2] }, { screen:text(), reply })
    end)
  end

  it("says whether a shell is at its prompt, by its marks alone", function()
    local screen = term.screen(1, 10, 0)
    for _, step in ipairs({
      { "\27]133;C\7", true },
      { "\27]133;D;0\7\27]0;133;A\7\27]1337;A\7\27P133;A\27\\", true },
      { "\27]133;A;aid=C\27\\", false },
      { "\27]133;C\7\27c", false },
    }) do
      for byte in step[1]:gmatch(".") do
        screen:feed(byte)
      end
      assert.same({ step[2], "" }, { screen:modes().busy, screen:text() })
    end
  end)

  it("gets a bounded reply to a flood of queries", function()
    local _, reply = fed(1, 10, ("\27[6n"):rep(100000))
    assert.equal(("\27[1;1R"):rep(4095 // 6), reply)
  end)

  it("gives the same screen however it is split", function()
    for seed = 1, 50 do
      math.randomseed(seed)
      local bytes, pieces = cells.random(NASTY, 300), term.screen(6, 12, 5)
      for byte in bytes:gmatch(".") do
        pieces:feed(byte)
      end
      assert.is_nil(cells.difference(fed(6, 12, bytes), pieces), "seed " .. seed)
    end
  end)

  it("reaches a viewer only as cells and modes, through any resizes", function()
    for seed = 1, 100 do
      math.randomseed(seed)
      local screen, viewer, painter = term.screen(6, 12, 5), term.screen(6, 12), term.painter()
      for _ = 1, 40 do
        screen:feed(cells.random(NASTY, 20))
        if math.random(5) == 1 then
          screen:resize(math.random(0, 9), math.random(0, 15))
          viewer:resize(screen:size())
        end
        local bytes = painter:paint(screen)
        assert.is_nil(viewer:feed(bytes))
        assert.is_nil(cells.difference(screen, viewer), "seed " .. seed)
        assert.same({ screen:cursor() }, { viewer:cursor() })
        assert.same(tables.merge(screen:modes(), { alternate = false }), viewer:modes())
        local rest = bytes:gsub("\27%[[?%d;]*[HGKJXmhlr]", ""):gsub("\27%[%d q", ""):gsub("\27[=>]", "")
        assert.is_truthy(utf8.len(rest) and not rest:find("%c") and not rest:find("\xc2[\x80-\x9f]"), rest)
      end
    end
  end)
end)

describe("a painter", function()
  it("sends only what has changed", function()
    local screen, painter = fed(24, 80, "one\r\n$ "), term.painter()
    painter:paint(screen)
    assert.equal("", painter:paint(screen))
    screen:feed("x")
    assert.equal("x", painter:paint(screen))
    screen:feed("\27[Hone\27[2;4H")
    assert.equal("", painter:paint(screen))
  end)

  it("has a terminal wrap where the text did, on the screen and in the scrollback", function()
    local function lines(screen)
      local parts = {}
      for y = 1 - screen:scrollback(), screen:size() do
        local text, wraps = screen:line(y)
        table.insert(parts, wraps and text or text .. "|")
      end
      return table.concat(parts)
    end
    local screen, viewer, painter = term.screen(4, 6, 50), term.screen(4, 6), term.painter()
    for _, step in ipairs({
      { "ab cd  efg", "ab cd  efg|||" },
      { "\r\nabcde你好", "ab cd  efg|abcde你好|" },
      { "\r\n123456\r\nx", "abcde你好|123456|x|" },
    }) do
      screen:feed(step[1])
      viewer:feed(painter:paint(screen))
      assert.equal(step[2], lines(viewer))
    end
    screen:feed("\r\nbackspaced\27[A\27[5G\27[K\r\n\27[Kdone\r\n" .. ("long "):rep(9) .. ".")
    local late = term.screen(4, 6, 50)
    late:feed(painter:history(screen))
    assert.equal("ab cd  efg|abcde你好|123456|x|back|done|" .. ("long "):rep(9) .. ".|", lines(late))
  end)

  it("keeps to the colours that the terminal has", function()
    for colours, wanted in pairs({
      [1 << 24] = "0;1;38;2;215;95;95",
      [256] = "0;1;38;5;167",
      [16] = "0;1;31",
      [0] = "0;1",
    }) do
      local bytes = term.painter(colours):paint((fed(1, 4, "\27[1;38;2;215;95;95mx")))
      assert.equal(wanted, bytes:match("\27%[([%d;]*)mx"))
    end
  end)
end)

describe("a canvas", function()
  it("clips text and copies, and never shows half a character", function()
    local canvas = term.screen(2, 8)
    canvas:put(1, 1, "|\27]0;\7日本語", 0, 7)
    canvas:put(2, 1, "|      |beyond")
    canvas:put(3, 1, "below")
    canvas:blit(2, 2, 5, 6, (fed(1, 12, "日abcd本語")), 1, 2)
    assert.equal("|]0;日\n| abcd |", canvas:text())
  end)
end)

describe("the key decoder", function()
  it("names keys as terminals send them", function()
    for bytes, name in pairs({
      ["héllo"] = "text",
      ["\r"] = "enter",
      ["\1"] = "ctrl-a",
      ["\29"] = "ctrl-]",
      ["\127"] = "backspace",
      ["\27b"] = "alt-b",
      ["\27\r"] = "alt-enter",
      ["\27[A"] = "up",
      ["\27OA"] = "up",
      ["\27[1;5D"] = "ctrl-left",
      ["\27OQ"] = "f2",
      ["\27[12~"] = "f2",
      ["\27[[B"] = "f2",
      ["\27[5;2~"] = "shift-pageup",
      ["\27]11;rgb:0/0/0\27\\"] = "colour",
      ["\27[200~"] = "paste-start",
      ["\27[99999999999~"] = "unknown",
      ["\xff"] = "unknown",
    }) do
      assert.same({ name, bytes, 0, 0, 0 }, { term.key(bytes) })
    end
  end)

  it("reads mouse reports in both forms", function()
    assert.same({ "mouse", "\27[<64;300;7M", 64, 7, 300 }, { term.key("\27[<64;300;7Mx") })
    assert.same({ "mouse-release", '\27[M#!"', 3, 2, 1 }, { term.key('\27[M#!"') })
  end)

  it("waits for the rest of a sequence until told that none is coming", function()
    for bytes, name in pairs({
      ["\27"] = "escape",
      ["\27[1;"] = "alt-[",
      ["\27O"] = "alt-O",
      ["\xe6\x97"] = "unknown",
    }) do
      assert.is_nil((term.key(bytes)))
      assert.equal(name, (term.key(bytes, 1, true)))
    end
  end)

  it("gets through any bytes, and calls only clean text text", function()
    math.randomseed(1)
    local function byte()
      return string.char(math.random(0, 255))
    end
    local bytes, at = cells.random({ byte, byte, "\27", "\27[", "\27[<", "\27[M", ";", ("9"):rep(40), "~" }, 20000), 1
    while at <= #bytes do
      local name, raw = term.key(bytes, at, true)
      assert(#raw > 0 and (name ~= "text" or utf8.len(raw) and not raw:find("%c")), raw)
      at = at + #raw
    end
  end)
end)
