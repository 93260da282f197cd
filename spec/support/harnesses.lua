-- The four real agents, and how a model calls the tools of each.
local function file_tools(edit, write, path, old, new)
  local function editing(name, before, after)
    return { tool = edit, arguments = { [path] = "/workspace/" .. name, [old] = before, [new] = after } }
  end
  local function writing(name, content)
    return { tool = write, arguments = { [path] = "/workspace/" .. name, content = content } }
  end
  return editing, writing
end

local function patch(words, ...)
  return { tool = "apply_patch", free = ("*** Begin Patch\n" .. words .. "\n*** End Patch\n"):format(...) }
end

local function marked(mark, lines)
  return mark .. lines:gsub("\n$", ""):gsub("\n", "\n" .. mark)
end

local function served(prefix, namespace)
  return function(name, arguments)
    return { tool = prefix .. name, namespace = namespace, arguments = arguments }
  end
end

local function shell(tool, key, more)
  return function(command)
    return { tool = tool, arguments = { [key] = command, description = more } }
  end
end

local goose = { name = "goose", profile = {}, shell = shell("shell", "command"), served = served("hh__") }
goose.edit, goose.write = file_tools("edit", "write", "path", "before", "after")

local opencode = { name = "opencode", profile = {}, shell = shell("bash", "command", "a command") }
opencode.served = served("hh_")
opencode.edit, opencode.write = file_tools("edit", "write", "filePath", "oldString", "newString")

local claude = { name = "claude", profile = { provider = "anthropic" }, shell = shell("Bash", "command") }
claude.served = served("mcp__hh__")
claude.edit, claude.write = file_tools("Edit", "Write", "file_path", "old_string", "new_string")
function claude.read(name) -- which it wants before an edit
  return { tool = "Read", arguments = { file_path = "/workspace/" .. name } }
end

local codex = { name = "codex", patch = patch, profile = { provider = "openai", model = "gpt-5.5" } }
codex.served = served("", "mcp__hh")
function codex.shell(command) -- which by default goes on after ten seconds, and leaves the command running
  return { tool = "exec_command", arguments = { cmd = command, yield_time_ms = 30000 } }
end
function codex.edit(name, before, after)
  return patch("*** Update File: %s\n@@\n%s\n%s", name, marked("-", before), marked("+", after))
end
function codex.write(name, content)
  return patch("*** Add File: %s\n%s", name, marked("+", content))
end

return { goose, opencode, claude, codex, goose = goose, opencode = opencode, claude = claude, codex = codex }
