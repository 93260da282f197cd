-- Prints docs/commands.md, from the registry behind /help and from the command line's parser.
--
--   build/hh run --builtin tools/reference.lua >docs/commands.md
local Commands = require("hh.room.commands")
local cli = require("hh.cli")
local hh = require("hh")

local function row(...)
  local cells = { ... }
  for index, cell in ipairs(cells) do
    cells[index] = cell:gsub("|", "\\|")
  end
  print("| " .. table.concat(cells, " | ") .. " |")
end

print([[
# Commands

<!-- Generated: build/hh run --builtin tools/reference.lua >docs/commands.md -->

## In the room

Type these in the chat; `/help` lists them there. Quotes keep words together, and `//` starts a message with a slash.
The keys are in [The screen](screen.md).

A command in bold is *privileged*: under the default [policy](policy.md), it is the owner's alone. So is giving a right, taking
another's, and approving a script, which have hooks of their own. A `*` marks a command that is privileged only with some
arguments. A `TIME` is like `90s`, `10m` or `2h`.

| Command | Does |
|---|---|]])
local room <close> = hh.room()
for _, command in ipairs(room.room.commands:list()) do
  local form = command.privileged == true and "**`%s`**" or command.privileged and "`%s`\\*" or "`%s`"
  row(form:format(Commands.synopsis(command)), command.summary)
end

print([[

## In your shell

A bare `hh` is `hh host`, and `hh --version` shows the version. Every command takes `--help`, `--builtin` to ignore your config
folder, and `--verbose` for [a debug log](scripting.md#the-debug-log).

| Command | Does |
|---|---|]])
local COMMON = { ["-h"] = true, ["--builtin"] = true, ["--verbose"] = true }
local parser = cli.parser()
for _, command in ipairs(parser._commands) do
  local synopsis, lines = { "hh " .. command._name }, { command._description }
  for _, argument in ipairs(command._arguments) do
    local word = argument._name:upper() .. (argument._maxargs > 1 and "…" or "")
    table.insert(synopsis, argument._minargs == 0 and "[" .. word .. "]" or word)
    table.insert(lines, ("`%s`: %s"):format(word, argument._description))
  end
  for _, option in ipairs(command._options) do
    if not COMMON[option._name] then
      local long = option._aliases[#option._aliases]
      local value = option._maxargs > 0 and " " .. (option._argname or long:sub(3):upper()) or ""
      local default = option._default and (" The default is `%s`."):format(option._default) or ""
      local names = table.concat(option._aliases, ", ")
      table.insert(lines, ("`%s%s`: %s%s"):format(names, value, option._description, default))
    end
  end
  row("`" .. table.concat(synopsis, " ") .. "`", table.concat(lines, "<br> "))
end
