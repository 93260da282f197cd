-- The owner's side of the `files` row: `SOCKET make COUNT` prints its task's number, and `SOCKET undo TASK` undoes that.
local hh = require("hh")

-- Half of them are in one folder, and the rest in folders of 100. No two have the same line.
local MAKE = [[mkdir -p made/flat && cd made && seq %d | split -l 1 -a 4 - flat/ &&
  for n in $(seq %d); do mkdir $n && seq -f "$n %%g" 100 | split -l 1 - $n/; done]]

local socket, step, given = ...
local owner <close>, number = assert(hh.connect(socket)), math.tointeger(tonumber(given))

if step == "make" then
  local result = owner:task("oracle", MAKE:format(number // 2, number // 200))
  assert(result.status == "ok", result.text)
  local counts = assert(owner.changes:of(result.task)).counts
  assert(counts == ("%d files, +%d −0"):format(number, number), counts)
  local patch = assert(owner.changes:diff(result.task))
  local shown = select(2, patch:gsub("\nnew file mode ", ""))
  assert(shown + tonumber(patch:match("Not shown: (%d+) more files\n$") or 0) == number, "the diff lacks files")
  io.write(result.task)
else
  assert(owner:undo(number, "yes")) -- with a typist at work, every file is uncertain
  local left = assert(owner.sandbox:exec({ "sh", "-c", "test ! -e made && git status --porcelain" }))
  assert(left.code == 0 and left.stdout == "", "the undo left files")
end
