-- The simple harness: one model call. The commands in its fenced block are shown in chat, then typed
-- into the shared shell, where the broker gates them like anyone's keystrokes.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_LINES, MOST_BYTES, LINE_BYTES = 40, 4096, 1024
local PROMPT_SECONDS, PEEK_SECONDS = 5, 0.1 -- for what was typed a moment ago to finish

-- Small models leave the fence out unless they see an example, and are reminded after the task.
local REMINDER = "\n\nReply with the shell commands in one block that starts with ```sh."
local SYSTEM = [[
You operate a bash shell in a Linux sandbox. Reply with the commands that do the task, in one fenced sh block,
and at most one sentence beside it. They are typed as they are, and you do not see their output. Write a file
with a heredoc. Use no editor, pager or sudo. For example, to "write a C program a.c and compile it", reply:

```sh
cat >a.c <<'EOF'
int main(void) { return 0; }
EOF
cc a.c
```]]

local SHELLS = { "", "sh", "bash", "shell", "zsh", "console" }

-- The owner confirms these. It is a courtesy, not a boundary: a shell has endless ways to say them.
local DESTRUCTIVE = {
  "%f[%w]rm%f[%s][^;|&\n]-%s%-%-?%a*[rRf]",
  "%f[%w]rm%s[^;|&\n]*%*",
  "%f[%w]mkfs",
  "%f[%w]dd%s.*of=",
  "%f[%w]shred%f[%W]",
  "%f[%w]find%s.*%-delete",
  "%f[%w]ch[mo][ow][dn]%s+%-%a*R",
  "%f[%w]git%s.*reset%s+%-%-hard",
  "%f[%w]git%s+clean",
  "%f[%w]git%s+push.*%s%-%-?f",
  "%f[%w]shutdown%f[%W]",
  "%f[%w]reboot%f[%W]",
  "%f[%w]killall%f[%W]",
  "%f[%w]kill%s.*%s%-1%f[%W]",
  "|%s*%a?%a?sh%f[%W]",
  ">%s*/dev/[sv]d",
  ":%s*%(%)%s*{",
}

---@alias hh.FencedBlock { first: integer, last: integer, indent: integer, language: string }

---The reply's closed blocks that may be shell.
---@param lines string[]
---@return hh.FencedBlock[]
local function shell_blocks(lines)
  local blocks, open = {}, nil
  for number, line in ipairs(lines) do
    local spaces, fence, info = line:match("^( *)(````*)([^`]*)$")
    if fence and not open then
      open = { first = number, indent = #spaces, fence = fence, language = info:lower():match("%S+") or "" }
    elseif fence and open and #fence >= #open.fence and not info:find("%S") then
      open.last = number
      if tables.find(SHELLS, open.language) then
        table.insert(blocks, open)
      end
      open = nil
    end
  end
  return blocks
end

---The first block that is marked as shell, or else the first with no mark.
---@param blocks hh.FencedBlock[]
---@return hh.FencedBlock?
local function best_of(blocks)
  local marked = tables.first(blocks, function(block)
    return block.language ~= ""
  end)
  return marked or blocks[1]
end

---@param block hh.FencedBlock
---@param lines string[]
---@return string[]
local function commands_in(block, lines)
  local commands = {}
  for number = block.first + 1, block.last - 1 do
    local indent = math.min(block.indent, #lines[number]:match("^ *"))
    table.insert(commands, lines[number]:sub(indent + 1))
  end
  if commands[1] and commands[1]:find("^%$ ") then -- a transcript, whose other lines are output
    return tables.map(commands, function(line)
      return line:match("^%$ (.*)")
    end)
  end
  return commands
end

---Takes one block of commands out of a reply.
---@param reply string
---@return string[] commands
---@return string rest
---@return integer blocks
local function parse(reply)
  local lines = text.matches(reply .. "\n", "(.-)\n")
  local blocks = shell_blocks(lines)
  local block = best_of(blocks)
  if not block then
    return {}, reply, 0
  end
  local rest = table.concat(lines, "\n", 1, block.first - 1) .. "\n" .. table.concat(lines, "\n", block.last + 1)
  return commands_in(block, lines), text.trim(rest), #blocks
end

---Models write scripts, and the shared shell is interactive and everybody's.
---@param commands string[]
---@return string[]
local function for_the_prompt(commands)
  local script = "\n" .. table.concat(commands, "\n") .. "\n"
  if script:find("%f[%w]exit%f[%W]") or script:find("\n%s*set%s+%-") or script:find("\n%s*exec%s") then
    commands = tables.join({ "(" }, commands, { ")" }) -- or they would end the shell, now or later
  end
  if script:gsub("\n#[^\n]*", ""):find("![^%s=]") then
    commands = tables.join({ "set +H" }, commands, { "set -H" }) -- or "#!/bin/sh" is a history event
  end
  return commands
end

---@param commands string[]
---@return string? objection
local function too_much(commands)
  local longest = 0
  for _, line in ipairs(commands) do
    longest = math.max(longest, #line)
  end
  local script = table.concat(commands, "\n")
  local is_abridged = script:find("\n%[… [^\n]* cut …%]") -- as a report does to a very long answer
  if #commands > MOST_LINES or #script > MOST_BYTES or longest > LINE_BYTES or is_abridged then
    local limits = "the limit is %d lines of %s, and %s in all. Ask for a smaller step"
    return limits:format(MOST_LINES, text.size(LINE_BYTES), text.size(MOST_BYTES))
  end
end

---@param work hh.Work
---@return string? objection
local function shell_is_busy(work)
  local screen, deadline = work.peek(), fiber.now() + PROMPT_SECONDS
  while screen.busy and not screen.alternate and fiber.now() < deadline do
    fiber.sleep(PEEK_SECONDS)
    screen = work.peek()
  end
  if screen.alternate then
    return "a full-screen program is open in the shared shell. Close it, and ask again"
  elseif screen.root then
    return "a root shell is open. Close it, and ask again"
  elseif screen.busy then
    return "the shared shell is not at its prompt. Let its command finish, or end it, and ask again"
  end
end

---Joins the lines of a heredoc, and those that go on, to their command.
---@param lines string[]
---@return string[]
local function whole_commands(lines)
  local commands, terminator, goes_on = {}, nil, false
  for _, line in ipairs(lines) do
    if terminator or goes_on then
      commands[#commands] = commands[#commands] .. "\n" .. line
    elseif line:find("%S") then
      table.insert(commands, line)
    end
    if terminator then
      terminator = text.trim(line) ~= terminator and terminator or nil
    else
      terminator, goes_on = line:match("%f[<]<<%-?%s*['\"]?([%w_]+)"), (line:find("[\\|]$") or line:find("&&$")) ~= nil
    end
  end
  return commands
end

---Puts each command to the policy, and the whole to the owner if it looks destructive.
---@param work hh.Work
---@param commands string[]
---@param script string
---@return string? objection
local function unpermitted(work, commands, script)
  local all_seen = true -- by a person, who said yes to each
  for _, command in ipairs(whole_commands(commands)) do
    local call = { tool = "type", kind = "execute", command = command, arguments = { command = command } }
    local yes, reason, asked = work.permit(call)
    if not yes then
      return ("`%s` was refused, as %s"):format(text.brief(command, 200), reason)
    end
    all_seen = all_seen and asked == true
  end
  if text.fits(script, DESTRUCTIVE) and not all_seen then
    local yes, reason = work.confirm("type these commands, which look destructive?\n" .. script)
    if not yes then
      return ("they look destructive, and %s"):format(reason)
    end
  end
  return shell_is_busy(work) -- the owner may have taken a while
end

---Shows the commands, then types them if nothing speaks against it.
---@param work hh.Work
---@param commands string[]
---@return "ok"|"failed" status
---@return string text
local function enter(work, commands)
  local objection = too_much(commands) or shell_is_busy(work)
  local lines = for_the_prompt(commands)
  local script = table.concat(lines, "\n")
  if objection then
    work.report:text(("\n```sh\n%s\n```"):format(table.concat(commands, "\n"))) -- for someone to use by hand
  else
    for _, line in ipairs(lines) do
      work.report:tool("type", "$ " .. line)
    end
    objection = unpermitted(work, commands, script)
  end
  if objection then
    return "failed", ("Nothing was typed: %s."):format(objection)
  end
  -- Ctrl-E Ctrl-U clears a half-typed line, and Ctrl-V keeps a tab from completing a word.
  work.type("\5\21" .. script:gsub("[\n\t]", { ["\n"] = "\r", ["\t"] = "\22\t" }) .. "\r")
  return "ok", ("Typed into the shared shell:\n%s"):format(script)
end

---@type hh.Harness
return {
  asks = true,

  run = function(work)
    local report, reply, stopped_by = work.report, work.chat(SYSTEM, work.prompt .. REMINDER)
    if not reply then
      return "failed", tostring(stopped_by)
    end
    local commands, rest, blocks = parse(reply)
    if not table.concat(commands):find("%S") then
      report:text(reply)
      if stopped_by then
        return "failed", ("Nothing was typed: the reply was ended early by %s. Ask for less."):format(stopped_by)
      end
      report:note("The reply has no shell commands, so nothing was typed.")
      return "advised", report:answer()
    end
    report:text(rest)
    if blocks > 1 then
      report:note("The reply has several blocks. Only the one below is typed.")
    end
    return enter(work, commands)
  end,
}
