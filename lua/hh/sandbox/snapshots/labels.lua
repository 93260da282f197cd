-- Which project a snapshot belongs to. A backend has one set of labels for all, so a note on the host says whose
-- each is. When two projects want one label, the second's is stored with a suffix that it never sees.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local stored = require("hh.util.stored")
local text = require("hh.util.text")

local VERSION = 1

local labels = {}

---@class hh.LabelNote
---@field project? string none for a snapshot that every room may use
---@field label? string as that project knows it

---@param kind string a backend's name
---@param key string the label that the backend has
---@return string
local function file_of(kind, key)
  return paths.data("labels", kind, key .. ".json")
end

---@param kind string
---@param key string
---@return hh.LabelNote
function labels.read(kind, key)
  return stored.read(file_of(kind, key), VERSION, "snapshot") or {}
end

---@param kind string
---@param key string
---@param note? hh.LabelNote none for a snapshot that is gone
---@return boolean? ok
---@return string? problem
function labels.write(kind, key, note)
  if not (note and note.project) then
    fs.remove(file_of(kind, key))
    return true
  end
  return stored.write(file_of(kind, key), VERSION, "snapshot", note)
end

---@param label string
---@return string
local function with_suffix(label)
  return ("%s-%s"):format(label, text.token(3))
end

---The label under which the backend is to store a project's snapshot.
---@param kind string
---@param label string
---@param project string?
---@return string? key
---@return string? problem
function labels.key(kind, label, project)
  for _, key in ipairs(project and fs.list(paths.data("labels", kind), "^(.+)%.json$") or {}) do
    local note = labels.read(kind, key)
    if note.project == project and note.label == label then
      return key
    end
  end
  local owner = labels.read(kind, label).project
  if not owner then
    return label
  elseif project then
    return with_suffix(label)
  end
  return nil, ("%s is a snapshot of the project %s. Choose another label."):format(label, owner)
end

---Keeps a project from seeing or replacing a snapshot that has proved to be another's.
---@param kind string
---@param key string
---@param project string
function labels.step_aside(kind, key, project)
  local note = labels.read(kind, key)
  if note.project then
    labels.write(kind, key, { project = project .. " (an earlier folder)", label = note.label })
  else -- it stays there for its own project to find
    labels.write(kind, with_suffix(key), { project = project, label = key })
  end
end

---Gives a project that has moved its snapshots.
---@param from string?
---@param to string?
function labels.follow(from, to)
  for _, kind in ipairs(from and fs.list(paths.data("labels")) or {}) do
    for _, key in ipairs(fs.list(paths.data("labels", kind), "^(.+)%.json$")) do
      local note = labels.read(kind, key)
      if note.project == from then
        labels.write(kind, key, { project = to, label = note.label })
      end
    end
  end
end

return labels
