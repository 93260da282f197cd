-- /sbx share: a web app in the sandbox, for every member.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local BY_SSH = "From anywhere, join with ssh -L PORT:localhost:PORT, and open localhost:PORT."

---@param word string?
---@return integer?
local function number(word)
  return math.tointeger(tonumber((word or ""):match("^[1-9]%d*$") or ""))
end

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room

  ---@param member hh.Member
  ---@param port integer?
  ---@param try? integer
  ---@return hh.PreviewLink?
  local function link_to(member, port, try)
    return tables.first(room.previews:links(member), function(link)
      return link.port == port and link.try == try
    end)
  end

  ---@param member hh.Member
  ---@param link hh.PreviewLink
  ---@return string
  local function describe(member, link)
    local place = link.try and " of try " .. link.try or ""
    local lines = { ("Your own link to port %d%s: %s"):format(link.port, place, link.url), link.caveat }
    if link.try then -- ssh -L leads only to the room's own sandbox
      return table.concat(lines, "\n")
    elseif member.auth == "password" or member.auth == "key" then
      lines[#lines + 1] = BY_SSH:gsub("PORT", link.port)
    elseif member.owner and link.caveat then
      lines[#lines + 1] = "Guests who come by ssh can use ssh -L from anywhere."
    end
    return table.concat(lines, "\n")
  end

  plugin:command({
    name = "sbx share",
    usage = "[PORT [TRY]]",
    summary = "Give every member a link to a web app in the sandbox, or in a try. Alone, it lists your links.",
    browser = true,
    privileged = function(args)
      return args[1] ~= nil and not link_to(room.members[room.owner], text.port(args[1]), number(args[2]))
    end,
    run = function(call)
      local port, try, caller = text.port(call.args[1]), number(call.args[2]), call.member
      if not call.args[1] then
        local lines = tables.map(room.previews:links(caller), function(link)
          return describe(caller, link)
        end)
        return lines[1] and table.concat(lines, "\n") or "No port is shared. The owner shares one with /sbx share PORT."
      elseif not port or call.args[2] and not try or call.args[3] then
        return nil, call.usage .. ", with a port from 1 to 65535."
      elseif not link_to(caller, port, try) then
        if not room.sandbox:facts() then
          return nil, "No sandbox is running. /sbx podman starts one."
        end
        local shared, problem = room.previews:share(port, try)
        if not shared then
          return nil, ("Nothing was shared: %s."):format(problem)
        end
        room:notice(
          "info",
          ("%s shared %s's port %d."):format(caller.name, try and "try " .. try or "the sandbox", port)
        )
        for _, member in pairs(room.members) do
          local link = member ~= caller and link_to(member, port, try)
          if link then
            member:notice("info", describe(member, link))
          end
        end
      end
      local link = assert(link_to(caller, port, try))
      call.result.url = link.url
      return describe(caller, link)
    end,
  })

  plugin:on("join", function(joined)
    local member = room.members[joined.name]
    for _, link in ipairs(member and room.previews:links(member) or {}) do
      member:notice("info", describe(member, link))
    end
  end)
end
