-- /scripts: proposing, reading, approving and withdrawing the scripts that agents get as tools.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- Who has been shown each proposal. A new proposal under an old name has been shown to nobody.
local readers = setmetatable({}, { __mode = "k" }) ---@type table<hh.Script, table<string, true>>

---@param key string
---@param verb string
---@param script hh.Script
---@return table
local function action(key, verb, script)
  local digest = verb == "approve" and " " .. script.digest or ""
  return { key = key, label = verb, command = ("/scripts %s %s%s"):format(verb, script.name, digest) }
end

---@param call hh.Call
---@return string?
---@return string? problem
local function list(call)
  local scripts = { proposed = call.room.tools:proposed(), approved = call.room.tools:approved() }
  local owner, items, lines = call.member.owner, {}, {}
  if call.args[1] then
    return nil, "Usage: /scripts [propose PATH | show NAME | approve NAME | reject NAME | withdraw NAME]"
  end
  for _, name in ipairs(tables.keys(scripts.proposed)) do
    local script = scripts.proposed[name]
    local detail = "proposed by " .. script.by .. (scripts.approved[name] and ", in place of the approved one" or "")
    local actions = { action("a", "approve", script), action("r", "reject", script) }
    lines[#lines + 1] = ("%s: %s"):format(name, detail)
    items[#items + 1] = owner and { label = name, detail = detail, body = script.source, actions = actions } or nil
  end
  for _, name in ipairs(tables.keys(scripts.approved)) do
    local script = scripts.approved[name]
    local actions = owner and { action("w", "withdraw", script) } or nil
    lines[#lines + 1] = ("%s: approved. %s"):format(name, text.brief(script.description, 100))
    items[#items + 1] = { label = name, detail = "approved", body = script.source, actions = actions }
  end
  if items[1] then
    call.client:deliver({ _room = "pick", title = "Scripts", items = items })
  end
  return lines[1] and table.concat(lines, "\n") or "There are no scripts. /scripts propose PATH offers one."
end

---@param call hh.Call
---@return string|boolean|nil
---@return string? problem
local function propose(call)
  local room, member, path = call.room, call.member, call.args[1]
  local sandbox = room.sandbox:facts()
  if not path or call.args[3] then
    return nil, call.usage
  elseif not sandbox then
    return nil, "No sandbox is running, so there is no file to propose."
  elseif not sandbox.accounts and (path:find("^/") or ("/" .. path .. "/"):find("/../", 1, true)) then
    return nil, "This sandbox is the host itself, so the path must be relative, and within the workspace."
  end
  local name = call.args[2] or path:reverse():match("^[^/]*"):reverse():match("^[^.]*"):lower()
  local script, problem = room.tools:propose(path, name, member.name)
  if not script then
    return nil, ("%s was not proposed: %s."):format(text.brief(path, 200), problem)
  end
  room:notice(
    "info",
    ("%s proposed the script %s. The owner can read and approve it in /scripts."):format(member.name, name)
  )
  return true
end

---@param call hh.Call
---@param script hh.Script
---@return string
local function show(call, script)
  readers[script] = tables.merge(readers[script], { [call.member.name] = true })
  local is_approved = call.room.tools:approved()[script.name] == script
  local next_step = is_approved and "It is approved."
    or "To approve just these bytes: " .. action("a", "approve", script).command
  return ("%s, from %s:\n%s\n%s"):format(script.name, text.brief(script.origin, 200), script.source, next_step)
end

---@param call hh.Call
---@param script hh.Script
---@return boolean? ok
---@return string? problem
local function approve(call, script)
  local room, member, digest = call.room, call.member, call.args[2]
  if digest and digest ~= script.digest then
    return nil,
      ("%s is not what you read; it has been proposed anew. /scripts show %s shows it."):format(
        script.name,
        script.name
      )
  end
  local question = ("Let %s approve the script %s?\n%s"):format(member.name, script.name, script.source)
  local allowed, reason = room:decide("script", member, { name = script.name, source = script.source }, question)
  if not allowed then
    return nil, ("Refused: %s."):format(reason)
  elseif not (digest or (readers[script] or {})[member.name]) then
    return nil, ("Read it first: /scripts show %s"):format(script.name)
  end
  local ok, problem = room.tools:approve(script, member.name)
  if room.tools:approved()[script.name] == script then
    room:notice(
      "info",
      ("%s approved the script %s. Agents have it from their next task."):format(member.name, script.name)
    )
  end
  return ok, problem
end

---@param call hh.Call
---@param script hh.Script
---@return boolean ok
local function reject(call, script)
  call.room.tools:reject(script, call.member.name)
  call.room:notice("info", ("%s rejected the script %s."):format(call.member.name, script.name))
  return true
end

---@param call hh.Call
---@param script hh.Script
---@return boolean? ok
---@return string? problem
local function withdraw(call, script)
  call.room:notice("info", ("%s withdrew the script %s."):format(call.member.name, script.name))
  return call.room.tools:withdraw(script, call.member.name)
end

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room

  plugin:command({
    name = "scripts",
    summary = "List the scripts that agents have as tools, and the proposals.",
    run = list,
  })
  plugin:command({
    name = "scripts propose",
    usage = "PATH [NAME]",
    summary = "Offer a file in the sandbox as a script.",
    run = propose,
  })

  ---A command about one script.
  ---@param command { name: string, usage?: string, summary: string, privileged?: boolean }
  ---@param state "proposed"|"approved"|nil either, by default
  ---@param run fun(call: hh.Call, script: hh.Script): any, string?
  local function about_one(command, state, run)
    local function known()
      return state and room.tools[state](room.tools) or tables.merge(room.tools:approved(), room.tools:proposed())
    end
    local function names()
      return tables.keys(known())
    end
    plugin:command(tables.merge({ usage = "NAME", complete = names }, command, {
      run = function(call)
        local name = call.args[1]
        if not name or call.args[command.usage and 3 or 2] then
          return nil, call.usage
        elseif not known()[name] then
          return nil,
            ("No %sscript is called %s.%s /scripts lists them."):format(
              state and state .. " " or "",
              text.brief(name, 40),
              text.suggest(name, names())
            )
        end
        return run(call, known()[name])
      end,
    }))
  end

  -- Showing is privileged, or proposing would be a way for watchers to read the sandbox's files.
  about_one({ name = "scripts show", summary = "Read a script or a proposal.", privileged = true }, nil, show)
  about_one(
    { name = "scripts approve", usage = "NAME [DIGEST]", summary = "Approve a proposal, as you read it." },
    "proposed",
    approve
  )
  about_one({ name = "scripts reject", summary = "Drop a proposal.", privileged = true }, "proposed", reject)
  about_one(
    { name = "scripts withdraw", summary = "Take a script away from the agents.", privileged = true },
    "approved",
    withdraw
  )
end
