-- Resumes a Goose session. Goose takes a session's mode and extensions from the session, and not from its config. But
-- there the address of hh's tools is out of date, and a task may have written anything.
local tables = require("hh.util.tables")

local at = tables.typed

---Whether loading a session with this extension would start a program that the config does not name.
---@param saved any
---@param wanted table[]
---@return boolean
local function is_foreign(saved, wanted)
  local server = tables.at(saved, "extension", "server")
  local is_known = tables.first(wanted, function(entry)
    return tables.same(server, tables.at(entry, "extension", "server"))
      and (server or entry.configKey == tables.at(saved, "extensionKey"))
  end)
  return not is_known and at(server, "string", "type") ~= "http"
end

---@param client hh.AcpClient
---@param id string
---@param load fun(): boolean
---@return boolean resumed
return function(client, id, load)
  local function call(method, params)
    return client.rpc:call("_goose/unstable/" .. method, tables.merge({ sessionId = id }, params))
  end
  local saved = at(call("session/extensions/list"), "table", "extensions")
  local configured = at(call("config/extensions/list"), "table", "extensions")
  local wanted = tables.filter(configured or {}, function(entry)
    return at(entry, "boolean", "enabled")
  end)
  local foreign = tables.first(saved or {}, function(entry)
    return is_foreign(entry, wanted)
  end)
  if not (saved and configured) or foreign or not load() then
    return false
  end
  for _, entry in ipairs(saved) do
    call("session/extensions/remove", { extensionKey = at(entry, "string", "extensionKey") })
  end
  for _, entry in ipairs(wanted) do
    call("session/extensions/add", { extension = entry.extension })
  end
  return client.rpc:call("session/set_mode", { sessionId = id, modeId = "approve" }) ~= nil
end
