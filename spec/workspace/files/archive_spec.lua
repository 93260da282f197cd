local archive = require("hh.workspace.files.archive")
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local Stream = require("hh.async.stream")
local uv = require("luv")

local function entry(kind, name, body, target, mode)
  body = body or ""
  local head = ("c100c24c12c20c1c100c255"):pack(
    name,
    (mode or "0000644") .. "\0",
    ("%011o"):format(#body),
    "",
    kind,
    target or "",
    "ustar  "
  )
  return head .. body .. ("\0"):rep(-#body % 512)
end

local TOP, END = entry("5", "top"), ("\0"):rep(1024)

describe("unpacking an archive", function()
  local scratch, into

  local function unpack(bytes, limit)
    local stream = Stream.new({})
    for at = 1, #bytes, 700 do
      stream:push(bytes:sub(at, at + 699))
    end
    stream:finish()
    return archive.unpack(stream, into, limit or 1 << 30)
  end

  before_each(function()
    scratch = fs.scratch()
    into = assert(fs.mkdir(scratch.path .. "/into"))
    fs.write(scratch.path .. "/precious", "mine")
  end)

  after_each(function()
    local _ <close> = scratch
    assert.same({ "into", "precious" }, fs.list(scratch.path))
    assert.same({ "mine", 1 }, { fs.read(scratch.path .. "/precious"), uv.fs_stat(scratch.path .. "/precious").nlink })
  end)

  for _, format in ipairs({ "gnu", "pax" }) do
    it("gives back what tar packed in the " .. format .. " format", function()
      local source <close> = fs.scratch()
      local top, long = source.path .. "/top", ("é long "):rep(20)
      fs.write(("%s/%s/%s"):format(top, long, long), uv.random(70001, 0))
      fs.write(top .. "/empty", "")
      fs.write(top .. "/run\nme", "#!/bin/sh", tonumber("755", 8))
      uv.fs_link(top .. "/empty", top .. "/twin")
      uv.fs_symlink("../" .. long .. "/" .. long, top .. "/" .. long .. "/link")
      local result = assert(unpack(process.output({ "tar", "-H", format, "-C", source.path, "-cf", "-", "./top" })))
      assert.same({ 4, 70010, 0 }, { result.files, result.bytes, result.skipped })
      assert.equal("", process.output({ "diff", "-r", "--no-dereference", top, into .. "/top" }))
      assert.is_true(uv.fs_access(into .. "/top/run\nme", "X"))
    end)
  end

  for what, case in pairs({
    ["a name with .."] = { entry("0", "top/../../precious", "x"), "leads outside" },
    ["a long name with .."] = { entry("L", "-", "../escaped\0") .. entry("0", "top/a", "x"), "leads outside" },
    ["a pax name with .."] = { entry("x", "-", "19 path=../escaped\n") .. entry("0", "top/a", "x"), "leads outside" },
    ["a hard link to a file outside"] = { entry("1", "top/a", "", "../precious"), "leads outside" },
    ["a file under a link"] = {
      entry("2", "top/a", "", "../..") .. entry("0", "top/a/precious", "x"),
      "in no folder of its own",
    },
    ["a link under a link"] = {
      entry("2", "top/a", "", ".") .. entry("2", "top/a/b", "", "../x"),
      "in no folder of its own",
    },
    ["a link in place of a folder"] = { entry("5", "top/a") .. entry("2", "top/a", "", "."), "already exists" },
    ["the same file twice"] = { entry("0", "top/a", "x") .. entry("0", "top/a", "y"), "already exists" },
    ["an endless name"] = { entry("L", "-", ("a"):rep(100000)), "damaged" },
    ["endless headers"] = { entry("x", "-", ""):rep(100), "damaged" },
    ["junk"] = { ("junk"):rep(128), "damaged" },
  }) do
    it("refuses " .. what, function()
      local result, problem = unpack(TOP .. case[1] .. END)
      assert.is_nil(result)
      assert.matches(case[2], problem)
    end)
  end

  it("refuses an absolute name", function()
    assert.matches("leads outside", select(2, unpack(entry("0", scratch.path .. "/escaped", "x") .. END)))
  end)

  it("leaves out devices and links that lead outside, and drops special modes", function()
    local result = assert(unpack(table.concat({
      TOP,
      entry("2", "top/absolute", "", scratch.path),
      entry("2", "top/up", "", ".."),
      entry("2", "top/here", "", "."),
      entry("2", "top/by-way-of", "", "here/.."),
      entry("3", "top/device"),
      entry("0", "top/setuid", "x", "", "0006777"),
      END,
    })))
    assert.same({ "top/absolute", "top/up", "top/by-way-of", "top/device" }, result.skipped_names)
    assert.same({ "here", "setuid" }, fs.list(into .. "/top"))
    assert.equal(0, uv.fs_stat(into .. "/top/setuid").mode & tonumber("7022", 8))
  end)

  it("says when it is cut short or too large", function()
    assert.matches("cut short", select(2, unpack(entry("0", "a", ("x"):rep(2000)):sub(1, 1500))))
    assert.matches("cut short", select(2, unpack(entry("0", "b", "x"))))
    assert.matches("more than 10 bytes", select(2, unpack(entry("0", "c", ("x"):rep(11)) .. END, 10)))
  end)
end)
