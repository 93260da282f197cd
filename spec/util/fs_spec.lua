local fs = require("hh.util.fs")

describe("listing a folder", function()
  it("gives every name, sorted", function()
    local folder <close>, wanted = fs.scratch(), {}
    for i = 1, 600 do
      wanted[i] = ("%03d"):format(i)
      assert(fs.mkdir(folder.path .. "/" .. wanted[i]))
    end
    assert.same(wanted, fs.list(folder.path))
    assert.same({}, fs.list(folder.path .. "/missing"))
  end)

  it("leaves no memory behind", function()
    local function heap_after(count)
      for _ = 1, count do
        fs.list("/")
        fs.list("/no such folder")
      end
      collectgarbage()
      collectgarbage() -- what the first one finalised
      return collectgarbage("count")
    end
    local before = heap_after(10)
    assert.is_true(heap_after(2000) < before + 100)
  end)
end)

describe("reading a text file", function()
  local function read(bytes)
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/file", bytes))
    return fs.read_text(folder.path .. "/file")
  end

  it("gives the same text with a byte-order mark and CRLF", function()
    assert.equal("é\n\u{feff}b\rc\n", read("\u{feff}é\r\n\u{feff}b\rc\r\n"))
  end)

  it("refuses UTF-16, with the cure", function()
    assert.matches("/file is not UTF%-8 text%. Save it as UTF%-8%.$", select(2, read("\xff\xfea\0")))
  end)
end)
