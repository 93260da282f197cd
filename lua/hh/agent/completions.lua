-- What could come next in words for an agent: the path after an `@`, and its own commands after `!/`.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LIST_SECONDS, LIST_BYTES = 2, 256 * 1024

---@param agents hh.Agents
---@param member hh.Member
---@param lead string the word's start, up to and with its @
---@param typed string after that
---@return hh.Completion[]
local function paths(agents, member, lead, typed)
  local sandbox, start = agents.broker:current(), typed:match("[^/]*$")
  local folder = typed:sub(1, -#start - 1)
  if not (sandbox and member:has("drive")) then
    return {}
  end
  local options = { member = member.name, only_reads = true, limit = LIST_BYTES, timeout = LIST_SECONDS }
  local argv = { "ls", start:find("^%.") and "-ApL" or "-pL", sandbox:path_for(member.name, folder) }
  local listed = sandbox:exec(argv, options)
  return tables.map(text.matches(listed and listed.stdout, "([^\n]+)\n"), function(name)
    if name:sub(1, #start) == start and text.visible(name) == name and not name:find('"') then
      return { word = lead .. (name:find("%s") and '"%s"' or "%s"):format(folder .. name) }
    end
  end)
end

---@param bridge? hh.Bridge
---@param typed string
---@return hh.Completion[]
local function commands(bridge, typed)
  return tables.map(bridge and bridge:commands() or {}, function(command)
    local word = "!/" .. text.brief(command.name, 80)
    return word:sub(1, #typed) == typed and { word = word, summary = text.brief(command.description or "", 200) } or nil
  end)
end

---@param agents hh.Agents
---@return hh.Completer
return function(agents)
  return function(member, head, word)
    local name, here = head:match("^/ai%s+(%S*)%s*$"), tables.keys(agents.bridges)
    local lead, path = word:match("^(!?@)(.*)")
    if path and (head:find("^/ai%s") or head:find("^/try%s")) then
      return paths(agents, member, lead, path)
    elseif name and word:find("^!") then
      return commands(agents.bridges[name == "" and not here[2] and here[1] or name], word)
    end
    return {}
  end
end
