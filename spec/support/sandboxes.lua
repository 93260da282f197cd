-- What the specs of backends share.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local sandboxes = {}

function sandboxes.unique()
  return "spec-" .. text.token(4)
end

function sandboxes.has(haystack, needle)
  if not haystack:find(needle, 1, true) then
    error(("%q is not in:\n%s"):format(needle, haystack), 2)
  end
end

-- All that the room's owner has been told.
function sandboxes.told(room)
  return table.concat(
    tables.map(room.chat, function(entry)
      return entry.text
    end),
    "\n"
  )
end

-- The output of a shell line that must succeed.
function sandboxes.sh(room, line, options)
  return text.trim(assert(process.succeeded(room.sandbox:exec({ "sh", "-c", line }, options))))
end

-- Asserts that there is no such file. A read that fails would not show that: the sandbox may be dead.
function sandboxes.lacks(room, path)
  assert(process.succeeded(room.sandbox:exec({ "test", "!", "-e", path }, { user = "root" })), path .. " is there")
end

-- The message of a command that must fail.
function sandboxes.refusal(room, line)
  local reply, problem = room:command(line)
  return assert(not reply and problem, line .. " was not refused")
end

-- The `result` frame of a command that must succeed.
function sandboxes.result(room, line)
  local id = sandboxes.unique()
  local result = assert(room:exchange({ _chat = "say", text = line, id = id }, "result", function(frame)
    return frame.id == id
  end, 120))
  return assert(result.ok and result, result.text)
end

-- Answers the owner's questions in turn, until the result is closed. It keeps them as its items.
function sandboxes.answering(room, ...)
  local answers, asked = { ... }, {}
  local handler = room:on("ask", function(question)
    table.insert(asked, question)
    return table.remove(answers, 1) or false
  end)
  return setmetatable(asked, { __close = handler.close })
end

-- Puts a file in the user's config folder, until the result is closed.
function sandboxes.configure(name, content)
  local search = package.path
  package.path = paths.config("?.lua;") .. search
  assert(fs.write(paths.config(name), content))
  return setmetatable({}, {
    __close = function()
      package.path, package.loaded[name:gsub("%.lua$", ""):gsub("/", ".")] = search, nil
      fs.remove(paths.config(name))
    end,
  })
end

-- An empty toolchain, for an image that cannot install one.
function sandboxes.without_toolchain()
  return sandboxes.configure("sandbox-tools.json", '{"version": 1, "packages": []}')
end

-- Leaves Goose out of new sandboxes until the result is closed, which makes their snapshots small.
function sandboxes.without_goose()
  local programs = require("hh.sandbox.programs")
  local fetch = programs.fetch
  function programs.fetch()
    return nil, "this spec leaves it out"
  end
  return setmetatable({}, {
    __close = function()
      programs.fetch = fetch
    end,
  })
end

-- Closes a list of things, last first.
function sandboxes.release(held)
  while held[1] do
    local _ <close> = table.remove(held)
  end
end

-- Imports an image of 5 MB, made of this machine's sh and core utilities: no /opt, apt or bash.
function sandboxes.tiny_image(engine, name, ...)
  return sandboxes.image_with("", engine, name, ...)
end

-- The same, with more of this machine's programs.
function sandboxes.image_with(programs, engine, name, ...)
  local folder <close> = fs.scratch()
  local script = [[
    cd "$1" && mkdir -p root/bin root/etc root/tmp root/data && echo baked >root/data/file
    mkdir -p root/etc/ssl/certs && echo none >root/etc/ssl/certs/ca-certificates.crt
    echo root:x:0:0::/root:/bin/sh >root/etc/passwd && echo root:x:0: >root/etc/group
    for program in sh cat chgrp chmod chown cp dirname env grep head id ln mkdir mv rm sed sleep touch $2; do
      cp "/bin/$program" root/bin/
      for library in $(ldd "/bin/$program" | grep -o '/[^ ]*'); do cp -L --parents "$library" root; done
    done
    chmod -R a+rX root && tar -C root --owner=0 --group=0 -cf image.tar . && chmod a+rX . image.tar]]
  assert(process.output({ "sh", "-ec", script, "-", folder.path, programs }))
  engine:output(tables.join({ engine.name, "import" }, { ... }, { folder.path .. "/image.tar", name }))
  return name
end

-- Opens a room in another hh, writes "kept" to the file `note`, starts `sleep 987`, and kills that hh.
-- `fields` is the Lua source of its sandbox's options.
function sandboxes.crash(name, fields)
  local folder <close> = fs.scratch()
  local source = [[
    require("hh.sandbox.programs").fetch = function() return nil, "this spec leaves it out" end
    local room = require("hh").room({ name = %q, sandbox = { %s } })
    assert(room:type("echo kept >note; echo sum$((40 + 2)); sleep 987\n"))
    print(assert(room:expect("sum42")))
    require("hh").sleep(600)]]
  assert(fs.write(folder.path .. "/script.lua", source:format(name, fields)))
  local host <close> = assert(process.spawn({ paths.program, "run", folder.path .. "/script.lua" }))
  if not host.stdout:line(4096) then
    error(process.collect(host, {}).stderr)
  end
  host:kill("sigkill")
  host:wait()
end

return sandboxes
