#!/usr/bin/env -S hh run
-- The main job in one minute: real Goose in a real Podman sandbox, behind the /grant switch.
-- It needs no model. The `rehearsal` provider hands each task's text to Goose as a shell command.
local hh = require("hh")

local function heading(words)
  print("\n== " .. words)
end

heading("A room with a Podman sandbox and one agent. The first launch prepares an image.")
local room <close> = hh.room({ agents = { oracle = { provider = "rehearsal" } } })
room:on("message", function(message)
  print(("%8s | %s"):format(message.from, message.text:gsub("\n", "\n         | ")))
end)
room:on("notice", function(notice)
  print("       * " .. notice.text)
end)
assert(room:command("/sbx podman hh-base"))

local function expect(status, task, file)
  local result = room:task("oracle", task)
  assert(result.status == status, result.text)
  return room.sandbox:read(file)
end

heading("Without drive, the agent may only advise.")
assert(not expect("advised", "echo hello >hello.txt", "hello.txt"))
print("hello.txt does not exist.")

heading("With drive, Goose does the task inside the sandbox.")
assert(room:grant("oracle"))
local content = assert(expect("ok", 'echo "hello from $(whoami) in $(hostname)" | tee hello.txt', "hello.txt"))
io.write("hello.txt holds: ", content)

heading("Each task has a diff, and can be undone.")
assert(expect("ok", "echo goodbye >hello.txt", "hello.txt"))
io.write(assert(room:command("/diff")))
print(assert(room:undo()).text)
assert(room.sandbox:read("hello.txt") == content)

heading("A try is a task in a fork of the live sandbox. Only a merge brings its changes.")
local try = room:try("oracle", "echo 'and hello from a fork' >>hello.txt")
assert(try.status == "ok" and room.sandbox:read("hello.txt") == content, try.text)
assert(assert(room:merge(try)).merged)
io.write("hello.txt now holds:\n", (assert(room.sandbox:read("hello.txt"))))

heading("With `/grant oracle ask`, each call needs a yes. This script answers for you.")
assert(room:grant("oracle", "ask"))
room:on("ask", function(question)
  print("       ? " .. question.text:gsub("\n", " "))
  return not question.text:find("rm ")
end)
assert(expect("ok", "wc -w hello.txt", "hello.txt"))
assert(expect("ok", "rm hello.txt", "hello.txt"))

heading("After a revoke, it is back to advice.")
assert(room:revoke("oracle"))
assert(expect("advised", "rm hello.txt", "hello.txt"))
print("hello.txt is still there.")

heading("The room closes, and its sandbox is removed.")
