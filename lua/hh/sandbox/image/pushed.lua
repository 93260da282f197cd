-- Which prepared images `hh image --push` has put in a registry. A room that names an image on a cluster gets
-- that copy, so its file needs no other change to move there.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local text = require("hh.util.text")

local VERSION = 1

local pushed = {}

---What a room file asks for.
---@class hh.ImageWish
---@field image? string
---@field build? hh.Build in place of that; neither for the default image
---@field packages string[]

---@class hh.PushedImage
---@field name string in the registry
---@field labels? table<string, string> as in hh.Instance; a cluster does not tell them
---@field user? string likewise

---@param wish hh.ImageWish
---@param packages string[]
---@return string
local function file_of(wish, packages)
  local source = wish.build and wish.build.file or (wish.image or ""):gsub("^localhost/", ""):gsub(":latest$", "")
  return paths.data("pushed", text.digest(frame.encode({ source, packages }), 8) .. ".json")
end

---@param build hh.Build?
---@return string? digest of the files that describe it, without those that it copies
local function digest_of(build)
  return build and text.digest((fs.read(build.file) or "") .. (fs.read(build.dockerfile or build.file) or ""))
end

---@param wish hh.ImageWish
---@param copy hh.PushedImage
---@return boolean? ok
---@return string? problem
function pushed.note(wish, copy)
  local note = { version = VERSION, packages = wish.packages, copy = copy, digest = digest_of(wish.build) }
  note.from = wish.build and wish.build.file or wish.image
  return fs.write(file_of(wish, wish.packages), frame.encode(note))
end

---@param wish hh.ImageWish
---@return hh.PushedImage? the copy with these packages, or else the one with the toolchain alone
---@return boolean? is_stale the files of its `build` have been edited since
function pushed.find(wish)
  for _, packages in ipairs({ wish.packages, {} }) do
    local note = frame.decode(fs.read(file_of(wish, packages)) or "")
    if type(note) == "table" and note.version == VERSION then
      return note.copy, note.digest ~= digest_of(wish.build)
    end
  end
end

return pushed
