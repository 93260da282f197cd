-- Three tries by real Goose, whose tests use one port and an editable install, while a person edits the same file.
-- `sandbox` has the room file's keys that choose the backend.
local Model = require("spec.support.model")
local frame = require("hh.core.frame")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local PROJECT = [[
printf '.venv\n*.egg-info\n__pycache__\n' >.gitignore
printf 'NAME = "calc"\n\n\n# Arithmetic.\n\n\ndef add(a, b):\n    return a - b\n' >calc.py
echo 'import setuptools; setuptools.setup(name="calc", py_modules=["calc"])' >setup.py
mkdir tests && cat >tests/test.py <<'END'
import calc, socket, urllib.request
socket.create_server(("127.0.0.1", 8124))
assert calc.__file__ == "/workspace/calc.py", calc.__file__
assert urllib.request.urlopen("http://127.0.0.1:8123/calc.py").read() == open(calc.__file__, "rb").read()
assert calc.add(2, 3) == 5, "add is wrong"
END
git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -qm start
python3 -m venv --system-site-packages --without-pip .venv
.venv/bin/python -m pip -q install --no-index --no-build-isolation -e .]]
local EDITS = {
  "sed -i 's/a - b/a * b/' calc.py",
  "sed -i 's/a - b/a + b/' calc.py && git commit -qam 'Mend add'",
  "sed -i 's/a - b/b - a/' calc.py",
}

return function(sandbox, assert)
  local given, is_edited = 0, false
  local model <close> = Model.start(function(request)
    local last = request.body.messages[#request.body.messages]
    if last.role ~= "user" or not frame.encode(last.content):find("Task: mend", 1, true) then
      return "Done."
    end
    given = given + 1
    local edit = EDITS[given]
    wait("the person's edit", function()
      return is_edited
    end, 300)
    return { shell = edit }
  end)
  local room <close> = hh.room({
    sandbox = tables.merge(sandbox, {
      setup = { PROJECT },
      start = { web = "python3 -m http.server 8123" },
      check = ".venv/bin/python tests/test.py",
      forks = 3,
    }),
    agents = { oracle = { host = model.host, model = "m", drive = true } },
  })
  local _ <close> = room.sandbox:spawn({ "python3", "-m", "http.server", "8124" })
  assert(room:command("/try oracle x3 !mend add"))
  wait("three agents at work at once", function()
    return given == 3, sandboxes.told(room)
  end, 300)
  assert(room:type("sed -i s/calc/sums/ calc.py; echo edited$?\n"))
  assert(room:expect("edited0"))
  is_edited = true
  local table = assert(room:wait("notice", function(notice)
    return notice.tries
  end, 300))
  local passing = tables.filter(table.tries, function(try)
    assert.same({ "ok", 1 }, { try.status, try.files })
    assert.is_true(try.check.code == 0 or try.check.output:find("add is wrong") ~= nil, try.check.output)
    return try.check.code == 0
  end)
  assert.same({ 3, 1 }, { #table.tries, #passing })
  sandboxes.has(room.sandbox:read("calc.py"), "a - b")

  local merge = assert(room:merge(passing[1].id))
  assert.same({ true, { "calc.py" } }, { merge.merged, merge.files })
  assert.matches('NAME = "sums".*return a %+ b', room.sandbox:read("calc.py"))
  assert.equal("Mend add", sandboxes.sh(room, "git log -1 --format=%s " .. merge.branch))
end
