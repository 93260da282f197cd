-- Lets one launch make an image while the others that need it wait, in this process or another.
local Lock = require("hh.backend").Lock
local fiber = require("hh.async.fiber")
local paths = require("hh.util.paths")
local text = require("hh.util.text")
local uv = require("luv")

local RETRY_SECONDS = 0.1
local MOST_SECONDS = 1800 -- the other launch may have been suspended

---The right to make an image. Closing it, or the end of the fiber that got it, passes it to the next launch.
---@class hh.Preparation
---@field private path? string
---@field private holder? hh.Fiber
local Preparation = {}
Preparation.__index = Preparation

---@param path string
---@return hh.Lock?
---@return boolean busy someone holds it, and has not finished in a moment
local function try_lock(path)
  local watched = uv.fs_open(path, "r", 0) -- still readable once its holder has removed it
  local _ <close> = fiber.defer(function()
    if watched then
      uv.fs_close(watched)
    end
  end)
  local lock, _, code = Lock.take(path)
  if code ~= "EAGAIN" then
    return lock, false
  end
  fiber.sleep(RETRY_SECONDS)
  return nil, not watched or assert(uv.fs_fstat(watched)).size == 0
end

---Waits until no other launch is making this image. Look for the image again afterwards.
---@param key string says which image, and where
---@param on_wait fun() called once, if there is a wait
---@return hh.Preparation
function Preparation.await(key, on_wait)
  local path, deadline = paths.cache("preparing", text.digest(key, 8)), fiber.now() + MOST_SECONDS
  local lock, busy = try_lock(path)
  if busy then
    on_wait()
  end
  while busy and fiber.now() < deadline do
    lock, busy = try_lock(path)
  end
  local holder = lock and fiber.current():start(function()
    local _ <close> = lock
    fiber.forever()
  end)
  return (setmetatable({ path = path, holder = holder }, Preparation))
end

---The attempt has run to its end. All who wait go on at once: if it gave no image, theirs would not either.
function Preparation:finish()
  local file <close> = self.holder and io.open(self.path, "a") or nil
  if file then
    file:write("finished")
    file:flush()
  end
  self:close()
end

function Preparation:close()
  if self.holder then
    self.holder:close()
    self.holder = nil
  end
end
Preparation.__close = Preparation.close

return Preparation
