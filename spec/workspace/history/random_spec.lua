-- Random edits in a real sandbox: what the helper's watches report of them, and how two sets of them merge.
local History = require("hh.workspace.history")
local Workspace = require("hh.workspace")
local engines = require("spec.support.engines")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local process = require("hh.async.process")
local random = require("spec.support.random")
local sandboxes = require("spec.support.sandboxes")
local undo = require("hh.workspace.history.edits.undo")

local OURS, THEIRS = "/dev/shm/ours", "/dev/shm/theirs"
local PATHS = { "a", "a", "b", "c", "d", "d/a", "d/a", "d/b", "d/e", "d/e/a", "f", "f/a", "-é x" }
-- P and Q are paths, N is a line's number, and M is a mark: a line that no other edit writes.
local EDITS = {
  'mkdir -p "$(dirname P)"; echo M >P',
  "echo M >>P",
  "sed -i 'Na M' P",
  "sed -i 'Na M' P",
  "sed -i 'Nd' P",
  "rm -rf P",
  "mv -T P Q",
  "mv -T P Q",
  "mkdir -p P",
  "chmod u+x P",
  "ln -sfT M P",
  "printf '\\0\\nM\\n' >>P",
}
local START = 'mkdir -p d/e; for f in a b d/a d/b d/e/a; do seq -f "base$(echo $f | cksum | cut -c1-5)%g" 12 >$f; done'

describe("random edits", function()
  local engine, room, sandbox, serial

  local function sh(cwd, script)
    return assert(process.succeeded(sandbox:exec({ "sh", "-c", script }, { cwd = cwd })))
  end

  local function open(path)
    local history = History.new(setmetatable({ workspace = path }, { __index = sandbox }))
    return setmetatable({ history = history }, Workspace), history
  end

  -- A script of edits, any of which may fail.
  local function edits(who, most, kinds)
    local lines = {}
    for index = 1, math.random(0, most) do
      serial = serial + 1
      local function path()
        return ("'./%s'"):format(random.pick(PATHS))
      end
      local fields = { P = path(), Q = path(), N = math.random(12), M = who .. serial }
      lines[index] = random.pick(kinds or EDITS):gsub("[PQNM]", fields)
    end
    return table.concat(lines, "\n") .. "\ntrue"
  end

  -- By path: its mode and content, as the sandbox's own tools see them.
  local function on_disk(folder)
    local listing = "find . -mindepth 1 -printf '\\1%P\\1%m %y %l' -type f -exec cat {} ';'"
    local found = {}
    for path, what in sh(folder, listing):gmatch("\1([^\1]*)\1([^\1]*)") do
      found[path] = what
    end
    return found
  end

  local function in_tree(history)
    local found = {}
    history.tree:each(function(path, packed)
      local one = assert(entry.unpack(packed))
      local content = one.content and history.store:get(one.content) or one.gap or ""
      found[path] = ("%o %s %s"):format(one.mode & 0xfff, ({ file = "f", folder = "d", link = "l" })[one.kind], content)
    end)
    return found
  end

  setup(function()
    engine = engines.podman()
    room = hh.room({ name = sandboxes.unique(), sandbox = { backend = "podman", image = "hh-base", network = "none" } })
    sandbox = room.house.broker:current()
  end)
  teardown(function()
    room:close()
    engine:close()
  end)

  local function start()
    serial = 0
    sh("/", ("rm -rf /dev/shm/*; mkdir %s; cd %s; %s"):format(OURS, OURS, START))
  end

  random.it("are all in the next checkpoint, whatever else the watches say, and if the helper is killed", function()
    local kinds = { "mv -T P ../out", "mv -T ../out P", "cp -a P Q", "mv P ../t && mv Q P; mv -T ../t Q" }
    table.move(EDITS, 1, #EDITS, #kinds + 1, kinds)
    start()
    local _, history <close> = open(OURS)
    assert(history:save())
    for _ = 1, 15 do
      -- A new hard link comes last: no watch can tell of one that is made, written to and removed between two looks.
      local script, during = edits("edit", 8, kinds) .. "\n" .. edits("edit", 1, { "ln -f P Q" }), math.random(8)
      local editing = fiber.spawn(sh, OURS, script)
      if during == 1 then
        history:save()
      elseif during == 2 then
        history:has_news()
      end
      editing:join()
      if during == 3 then
        local name = random.pick({ "a", "d", "..", "", "d/a", random.bytes(8) })
        local event = ("<i4I4I4s4"):pack(math.random(-1, 9), math.random(0, 0xffffffff) & ~0x4000, 0, name)
        history.tree:hear(("<i8"):pack(history.tree.clock) .. event .. random.bytes(random.pick({ 0, 0, 7, 40 })))
      elseif during == 4 then
        assert(sandbox:exec({ "pkill", "-KILL", "-f", "helper tree " .. OURS }, { user = "root" }))
        history:save() -- which may find the helper dead
      end
      assert(history:save())
      assert.same(on_disk(OURS), in_tree(history), script)
    end
  end)

  -- The marks and first lines that a folder holds.
  local function lines_of(state)
    local found = {}
    for _, what in pairs(state) do
      for line in what:gmatch("%l%l+%d+") do
        found[line] = true
      end
    end
    return found
  end

  random.it("merge whole or not at all, lose nothing that either side wrote, and can be undone", function()
    for _ = 1, 6 do
      start()
      sh(OURS, edits("base", 3) .. "; cp -a . " .. THEIRS)
      local ours, our_history <close> = open(OURS)
      local theirs, their_history <close> = open(THEIRS)
      assert(our_history:save() and their_history:start_from(our_history))
      local base, scripts = on_disk(OURS), { edits("ours", 4), edits("theirs", 4) }
      sh(OURS, scripts[1])
      sh(THEIRS, scripts[2])
      local before, tried, story = on_disk(OURS), on_disk(THEIRS), table.concat(scripts, "\n--\n")
      local plan, marks = assert(ours:plan_merge(theirs)), math.random(2) == 1
      assert.same(before, on_disk(OURS), story)
      local result, problem = ours:merge(theirs, { task = 7, agent = "oracle", marks = marks })
      assert(result, ("%s\n%s"):format(problem, story))
      local after = on_disk(OURS)
      assert.same({ tried, plan.conflicts }, { on_disk(THEIRS), result.conflicts }, story)
      assert.equal(marks or not plan.conflicts[1], result.merged, story)
      local had, has, in_base, in_try = lines_of(before), lines_of(after), lines_of(base), lines_of(tried)
      for line in pairs(had) do
        assert(has[line] or in_base[line] and (plan.conflicts[1] or not in_try[line]), line .. " is lost\n" .. story)
      end
      if not plan.conflicts[1] then
        for line in pairs(in_try) do
          assert(has[line] or in_base[line] and not had[line], line .. " did not come\n" .. story)
        end
        for line in pairs(has) do
          assert(not in_base[line] or had[line] or in_try[line], line .. " is back\n" .. story)
        end
        assert.same({}, assert(ours:plan_merge(theirs)).paths, story)
        if pcall(assert.same, base, before) then
          assert.same(tried, after, story)
        end
      end
      local record = our_history:find(7)
      if record then
        assert.same({}, assert(undo.run(our_history, record, {})).left, story)
        assert.same(before, on_disk(OURS), story)
      else -- empty folders alone are no change
        assert.same({}, result.merged and result.paths or {}, story)
      end
    end
  end)
end)
