-- What a history keeps on the host: reading it back, and holding it within its bounds. The ledger's keys start with
-- a letter: m for the history itself, f and o for a path now and at the start, t, e and s for a task with its edits
-- and the paths that it skipped, and j and p for a job under way and its steps.
local Record = require("hh.workspace.history.record")
local Store = require("hh.workspace.history.store.contents")
local Tree = require("hh.workspace.history.tree")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local job = require("hh.workspace.history.edits.job")
local json = require("hh.core.frame")
local sorted = require("hh.workspace.history.sorted")
local tables = require("hh.util.tables")

local MOST_RECORDS, MOST_CHANGES = 100, 200000
local SPARE_CONTENTS, SPARE_BYTES = 100, 16 * 1024 * 1024 -- so that a small workspace is not swept after every task

local store = { FORGOTTEN = "its checkpoints have made way for newer ones" }

---Fills a new history from its folder. Whatever lacks its contents, as after a power cut, is left out.
---@param history hh.History
---@param folder string
---@return string? problem
function store.load(history, folder)
  local problem, values = history.store:open(folder), nil
  if not problem then
    values, problem = history.ledger:open(folder .. "/ledger")
  end
  if not values then
    return problem
  end
  local kinds, share = { f = {}, o = {}, t = {}, e = {}, s = {}, p = {}, m = {}, j = {} }, fiber.sharing()
  for key, value in pairs(values) do
    kinds[key:sub(1, 1)][key:sub(2)] = value
    share()
  end
  ---@param packed string
  ---@return string
  local function held(packed)
    local content = entry.content(packed)
    return content and not history.store:has(content) and packed:sub(1, entry.RECORD_BYTES) .. "unreadable" or packed
  end
  for _, path in ipairs(sorted(kinds.f)) do
    local prefix, name = Tree.split(path)
    local parent = history.tree.folders[prefix]
    if parent then
      history.tree:set(parent, name, held(kinds.f[path]))
    end
    share()
  end
  history.tree.new_rules = true -- they may have changed since
  for path, packed in pairs(kinds.o) do
    history.origin[path] = packed ~= "-" and held(packed)
    share()
  end
  local by_id = {}
  for id, header in pairs(kinds.t) do
    by_id[id] = Record.new(history.ledger, json.decode(header))
    table.insert(history.records, by_id[id])
  end
  table.sort(history.records, function(a, b)
    return a.serial < b.serial
  end)
  for key, packed in pairs(kinds.e) do
    local id, path = key:match("^(%d+)/(.*)")
    by_id[id].edits[path] = Record.unpack_edit(path, packed, held)
    share()
  end
  for key, reason in pairs(kinds.s) do
    local id, path = key:match("^(%d+)/(.*)")
    by_id[id].skipped[path] = reason
    share()
  end
  history.base = kinds.m[""] and json.decode(kinds.m[""])
  history.job = kinds.j[""] and job.unpack(kinds.j[""], kinds.p)
end

---Forgets the oldest tasks, if there are too many.
---@param history hh.History
function store.trim(history)
  local count, records = 0, history.records
  for index = #records, 1, -1 do
    count = count + records[index]:size()
    if index < #records and not records[index].open and (count > MOST_CHANGES or #records - index >= MOST_RECORDS) then
      table.remove(records, index):delete()
    end
  end
end

---@param contents hh.ContentStore
---@return { count: integer, size: integer }
local function doubled(contents)
  return { count = 2 * contents.count + SPARE_CONTENTS, size = 2 * contents.size + SPARE_BYTES }
end

---Drops the contents that nothing needs, and then the oldest tasks' if that brings the rest down to `most`.
---@param history hh.History
---@param most number bytes
---@return string? problem
function store.sweep(history, most)
  local contents, wanted, size, share = history.store, {}, 0, fiber.sharing()
  ---@param packed string|false|nil
  ---@param into? table<string, true> in place of `wanted`
  local function want(packed, into)
    for digest in Store.digests(entry.content(packed) or "") do
      if not (wanted[digest] or into and into[digest]) then
        (into or wanted)[digest], size = true, size + contents:cost_of(digest)
      end
    end
    share()
  end
  for digest in pairs(history.held) do
    wanted[digest], size = true, size + contents:cost_of(digest)
    share()
  end
  history.tree:each(function(_, packed)
    want(packed)
  end)
  for _, entries in ipairs({ history.origin, history.before }) do
    for _, packed in pairs(entries) do
      want(packed)
    end
  end
  for _, step in ipairs(history.job and history.job.steps or {}) do
    want(entry.pack(step.before))
    want(entry.pack(step.after))
  end
  for index = #history.records, 1, -1 do
    local record, own, without = history.records[index], {}, size
    record:each_entry(function(packed)
      want(packed, own)
    end)
    if size == without or size <= most or record.open or record == history.busy then
      for digest in pairs(own) do
        wanted[digest] = true
        share()
      end
    else
      size = without
      record:fail(store.FORGOTTEN)
    end
  end
  local is_worth = contents.size - size > size // 4 or contents.count > 2 * tables.size(wanted) or most < math.huge
  -- The ledger must not name a content that has gone.
  local problem = is_worth and contents.count > 0 and (history:commit(true) or contents:keep_only(wanted)) or nil
  history.sweep_at = doubled(contents)
  return problem
end

---@param history hh.History
---@param packed string?
---@param sign 1|-1
local function move_limit(history, packed, sign)
  local limit = assert(history.sweep_at)
  for digest in Store.digests(entry.content(packed) or "") do
    limit.count, limit.size = limit.count + sign, limit.size + sign * history.store:cost_of(digest)
  end
end

---A content that the workspace gains is no garbage, and so brings no sweep nearer. One that it loses may be.
---@param history hh.History
---@param before string? packed
---@param after string?
function store.note_change(history, before, after)
  if history.sweep_at then
    move_limit(history, before, -1)
    move_limit(history, after, 1)
  end
end

---Sweeps when the store has doubled. Tiny files would fill hh's memory long before the disk, so their number counts too.
---@param history hh.History
---@param is_idle? boolean no task waits, so there is time for what earlier openings left
function store.tidy(history, is_idle)
  local contents, limit = history.store, history.sweep_at
  if not (limit or is_idle) then
    history.sweep_at = doubled(contents)
  elseif not limit or contents.count > limit.count or contents.size > limit.size then
    store.sweep(history, math.huge)
  end
end

return store
