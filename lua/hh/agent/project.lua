-- What a project has written for agents: its instructions, skills and commands. hh reads them, and hands them on as
-- text. So every agent gets the same, and none need load a project's settings, which can run programs.
--
-- Where an agent has no setting for what hh needs, its fetch script changes one line of the pinned copy, or the gate
-- holds back its calls.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local INSTRUCTION_BYTES, COMMAND_BYTES = 96 * 1024, 64 * 1024 -- the first must fit in a variable
local LISTING_BYTES, DESCRIPTION_BYTES, MOST_ENTRIES = 1024 * 1024, 500, 100
local SKILLS =
  "# The project's skills and commands\n\nWhen a task fits one of these, first read its file, and follow it."
local CUT = "\n\n[The rest is left out. Read it in the files.]"

-- A line of the instructions that is only @PATH.md brings in that file of the workspace. Of a skill or a command, the
-- start is enough.
local LIST = [=[
show() {
  bytes=$1 && shift
  for file; do shift; [ ! -f "$file" ] || set -- "$@" "$file"; done
  [ $# = 0 ] || head -v -c "$bytes" -- "$@"
}
if [ -f AGENTS.md ] || [ -f CLAUDE.md ] || [ -f .claude/CLAUDE.md ]; then
  own="AGENTS.md CLAUDE.md .claude/CLAUDE.md"
  show "$1" $own $(show "$1" $own | sed -n '/\.\./d; s|^@\(\./\)*\([A-Za-z0-9_.][A-Za-z0-9_./-]*\.md\)[[:space:]]*$|\2|p')
fi
printf '\0'
show 2048 .agents/skills/*/SKILL.md .claude/skills/*/SKILL.md .codex/skills/*/SKILL.md .opencode/skill*/*/SKILL.md \
  .claude/commands/*.md .claude/commands/*/*.md .opencode/command*/*.md .codex/prompts/*.md]=]

---A skill or a command. Either can be named in a task, as /NAME.
---@class hh.ProjectCommand
---@field name string
---@field description string
---@field path string

---@class hh.Project
---@field commands hh.ProjectCommand[]
---@field private files { path: string, content: string }[] of instructions
---@field private place hh.Place
local Project = {}
Project.__index = Project

---@param output string of `head -v`
---@return { path: string, content: string }[]
local function split(output)
  local files = {}
  for part in ("\n" .. output):gsub("\n==> ([^\n]*) <==\n", "\0%1\n"):gmatch("%z(%Z*)") do
    local path, content = part:match("^([^\n]*)\n?(.*)$")
    table.insert(files, { path = path, content = text.decode(content) })
  end
  return files
end

---@param content string Markdown
---@return string fields its front matter
---@return string body
local function front_matter(content)
  local _, stop = content:find("\n---\n", 1, true)
  if content:sub(1, 4) ~= "---\n" or not stop then
    return "", content
  end
  return content:sub(4, stop - 4), content:sub(stop + 1)
end

---@param file { path: string, content: string }
---@return hh.ProjectCommand?
local function command_in(file)
  local name = file.path:match("/([%w_.-]+)/SKILL%.md$") or file.path:match("/([%w_.-]+)%.md$")
  local fields, body = front_matter(file.content)
  local described = (fields:gsub("\n[ \t]+", " ")):match("\ndescription:[ >|-]*([^\n]*)") or body:match("%S[^\n]*")
  return name and { name = name, path = file.path, description = text.brief(described or "", DESCRIPTION_BYTES) }
end

---@param place hh.Place
---@param run fun(argv: string[], limit: integer): string gives a command's output in the workspace
---@return hh.Project which is empty for an agent that may not read the workspace
function Project.read(place, run)
  local self = setmetatable({ place = place, files = {}, commands = {} }, Project)
  if place.profile.tools == "approved" then
    return self
  end
  local output = run({ "sh", "-c", LIST, "sh", tostring(INSTRUCTION_BYTES + 1) }, LISTING_BYTES)
  local instructions, listing = output:match("^(%Z*)%z?(.*)$")
  self.files = split(instructions)
  for _, command in ipairs(tables.map(split(listing), command_in)) do
    if not self:command(command.name) and #self.commands < MOST_ENTRIES then
      table.insert(self.commands, command)
    end
  end
  return self
end

---@param name string?
---@return hh.ProjectCommand?
function Project:command(name)
  return tables.lookup(self.commands, "name", name)
end

---@param known? string a file of instructions that the agent reads by itself
---@return string text for the model; empty if the project has none
function Project:instructions(known)
  local parts, seen, folder = {}, {}, self.place.lease.cwd
  local lines = tables.map(self.commands, function(command)
    return ("- %s (%s/%s): %s"):format(command.name, folder, command.path, command.description)
  end)
  parts[1] = lines[1] and SKILLS .. "\n\n" .. table.concat(lines, "\n")
  for _, file in ipairs(self.files) do
    local content = text.trim(file.content)
    if file.path ~= known and not seen[content] then -- one file is often a link to another
      table.insert(parts, ("# The project's instructions in %s/%s\n\n%s"):format(folder, file.path, content))
    end
    seen[content] = true
  end
  local all = table.concat(parts, "\n\n")
  return #all > INSTRUCTION_BYTES and all:sub(1, utf8.offset(all, 0, INSTRUCTION_BYTES + 1) - 1) .. CUT or all
end

---A shell line in the file stays text. If the model wants its output, that is a call like any other.
---@param command hh.ProjectCommand
---@param arguments string
---@return string text for the model
function Project:expand(command, arguments)
  local content, problem = self.place.read(command.path, COMMAND_BYTES)
  if not content then
    return ("/%s means: read %s, and follow it. (%s)"):format(command.name, command.path, problem)
  end
  local _, body = front_matter(text.decode(content))
  body = body:gsub("%$ARGUMENTS", { ["$ARGUMENTS"] = arguments })
  return ("/%s stands for this, from %s:\n\n%s"):format(command.name, command.path, body)
end

return Project
