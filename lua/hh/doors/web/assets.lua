-- The page's files: those in web/, and under /npm/ those of the packages that web/packages pins.
-- An installed hh has the packages beside the page. A checkout fetches them into hh's cache.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local TYPES = {
  css = "text/css; charset=utf-8",
  html = "text/html; charset=utf-8",
  js = "text/javascript; charset=utf-8",
  mjs = "text/javascript; charset=utf-8",
  svg = "image/svg+xml",
}

---@class hh.Asset
---@field body string
---@field type string
---@field tag string changes with the body

---@class hh.Assets
---@field private packages { name: string, version: string, sha256: string, folder?: string }[]
---@field private loaded table<string, hh.Asset> by path; only those that exist
---@field private progress fun(line: string)
local Assets = {}
Assets.__index = Assets

---@param package { name: string, version: string, sha256: string, folder?: string }
---@param progress fun(line: string)
---@return string? folder
---@return string? problem
local function folder_of(package, progress)
  local shipped = paths.shipped("web/npm/" .. package.name)
  if package.folder or fs.exists(shipped) then
    return package.folder or shipped
  end
  local pinned = package.name .. "@" .. package.version
  local argv = { paths.shipped("tools/fetch-npm.sh"), pinned, package.sha256 }
  local printed, problem = process.output(tables.join(argv, { "--cached" }))
  if not printed then
    progress(("Fetching %s with npm, for the browser's page. This happens once."):format(package.name))
    printed, problem = process.output(argv)
  end
  package.folder = printed and text.trim(printed)
  return package.folder, problem
end

---Waits for the packages that the page cannot start without.
---@param progress fun(line: string) hears of each package that has to be downloaded
---@return hh.Assets?
---@return string? problem
function Assets.load(progress)
  local self = setmetatable({ packages = {}, loaded = {}, progress = progress }, Assets)
  for line in assert(fs.read(paths.shipped("web/packages"))):gmatch("[^\n]+") do
    local name, version, when, sha256 = line:match("^([^#%s]+)@(%S+)%s+(%l+)%s+(%x+)")
    local package = name and { name = name, version = version, sha256 = sha256 }
    if package and when ~= "lazy" then
      local folder, problem = folder_of(package, progress)
      if not folder then
        return nil, problem
      end
    end
    self.packages[#self.packages + 1] = package
  end
  return self
end

---@private
---@param path string
---@return string? file
---@return string? problem
function Assets:locate(path)
  for _, package in ipairs(self.packages) do
    local prefix = ("/npm/%s/"):format(package.name)
    if path:sub(1, #prefix) == prefix then
      local folder, problem = folder_of(package, self.progress)
      return folder and folder .. path:sub(#prefix), problem
    end
  end
  return paths.shipped("web" .. path)
end

---@param path string as in the request, not decoded
---@return hh.Asset?
---@return string? problem with fetching its package
function Assets:get(path)
  path = path == "/" and "/index.html" or path
  local media = TYPES[path:match("^/[%w@/_.-]+%.(%l+)$")]
  if self.loaded[path] or not media or path:find("/[./]") then
    return self.loaded[path]
  end
  local file, problem = self:locate(path)
  local body = file and fs.read(file)
  self.loaded[path] = body and { body = body, type = media, tag = ('"%s"'):format(text.digest(body, 8)) }
  return self.loaded[path], problem
end

return Assets
