-- The image that a container's forks start from. The container and each fork give it a tag of their own name, so the
-- engine itself counts its users, and it goes with the last of them.
local Mutex = require("hh.backend").Mutex
local store = require("backends.container.store")
local tables = require("hh.util.tables")

local COMMITS = 3 -- one fails if a file shrinks while the engine reads it

local forks = {}

-- Podman rewrites an image's whole list of names, so of two changes at once, one is lost.
local tagging = Mutex.new()

---@class hh.ContainerForkBase: hh.ForkBase
---@field image string its id
---@field base string the id of the image that it descends from

---@param engine hh.Engine
---@param name string a container's
---@return string
local function tag_of(engine, name)
  return engine.prefix .. "hh-fork:" .. name
end

---@param engine hh.Engine
---@param instance hh.ContainerInstance
---@param name string to tag the image with
---@return hh.ContainerForkBase?
---@return string? problem
function forks.commit(engine, instance, name)
  local found, problem = engine:inspect("container", instance.id)
  local tag, under = tag_of(engine, name), found and engine:inspect("image", found.Image)
  for _ = 1, found and COMMITS or 0 do
    local image
    image, problem = store.commit(engine, instance.id, tag, { ["hh.under"] = under and under.Size or 0 }, "running")
    if image then
      image, problem = engine:inspect("image", tag)
    end
    if image then
      return { image = image.Id, base = instance.base }
    end
  end
  return nil, problem
end

---Commits a container that goes on running.
---@param engine hh.Engine
---@param instance hh.ContainerInstance
---@param mark fun(): string?, string?
---@return hh.ContainerForkBase?
---@return string? problem
function forks.base(engine, instance, mark)
  local found, problem = engine:inspect("container", instance.id)
  local shared = tables.first(tables.typed(found, "table", "Mounts") or {}, function(mount)
    return mount.RW and mount.Type ~= "tmpfs"
  end)
  if shared or not found then
    local refusal = "a fork would share the writable mount %s with the room. Add :ro to it in sandbox.options"
    return nil, shared and refusal:format(shared.Destination) or problem
  end
  local since, unmarked = mark()
  if not since then
    return nil, unmarked
  end
  instance.has_fork_base = true
  local base, cause = forks.commit(engine, instance, instance.name)
  return base and tables.merge(base, { since = since }), cause
end

---@param engine hh.Engine
---@param name string a container's
---@param image string
---@return boolean? ok
---@return string? problem
function forks.claim(engine, name, image)
  local _ <close> = tagging:lock()
  return engine:try({ "tag", image, tag_of(engine, name) })
end

---@param engine hh.Engine
---@param name string a container's
function forks.release(engine, name)
  local _ <close> = tagging:lock()
  engine:run({ "rmi", "--no-prune", tag_of(engine, name) })
end

---@param engine hh.Engine
---@param name string a fork's
---@return integer bytes its share of what the image adds to the room's
function forks.share(engine, name)
  local image = engine:inspect("image", tag_of(engine, name))
  return image and math.max(0, image.Size - (tonumber(image.Config.Labels["hh.under"]) or 0)) // #image.RepoTags or 0
end

---Tags that a crash left: their container is gone, or is no fork and has stopped.
---@param engine hh.Engine
---@return hh.Litter[]
function forks.litter(engine)
  local found, stem = {}, tag_of(engine, "")
  for _, image in ipairs(engine:labelled("image", "hh.under") or {}) do
    for _, tag in ipairs(image.RepoTags) do
      local name = tag:sub(1, #stem) == stem and tag:sub(#stem + 1)
      local user = name and engine:inspect("container", name)
      if name and not (user and (user.Config.Labels["hh.fork"] or user.State.Running)) then
        found[#found + 1] = {
          name = ("the %s image %s"):format(engine.engine, tag),
          remove = function()
            return engine:try({ "rmi", "--no-prune", tag })
          end,
        }
      end
    end
  end
  return found
end

return forks
