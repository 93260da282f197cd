-- The one question of a project's first opening: may its sandbox have the hosts, the packages and the dev container
-- that its files call for? The room's record keeps the answer.
local Allowlist = require("hh.gates.egress.allowlist")
local backends = require("hh.sandbox.backends")
local build = require("hh.sandbox.image.build")
local fs = require("hh.util.fs")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local DEV_CONTAINERS = { ".devcontainer/devcontainer.json", ".devcontainer.json" }
local OUR_IMAGES = { [""] = true, ["hh-base"] = true } -- another was chosen for the tools that it has

---What a project has been asked. The hosts of a yes are among the room's changes to its allowlist.
---@class hh.FirstAnswer
---@field asked string[] sets, and the dev container's file
---@field packages? string[]
---@field devcontainer? string its file, from the project's top

---@class hh.FirstOffer
---@field sets hh.Entry[]
---@field packages string[]
---@field devcontainer? string
---@field asked string[]
---@field lines string[] one for each thing on offer

---@param words string with a project's names in it
---@return string
local function shown(words)
  return text.visible(text.brief(words, 400))
end

---@param project string
---@return string? file from its top
local function find_devcontainer(project)
  local named = tables.map(fs.list(project .. "/.devcontainer"), function(name)
    return (".devcontainer/%s/devcontainer.json"):format(name)
  end)
  return tables.first(tables.join(DEV_CONTAINERS, named), function(file)
    return fs.exists(project .. "/" .. file)
  end)
end

---@param project string
---@param file string
---@return string? problem
local function unusable(project, file)
  local path = project .. "/" .. file
  local real = uv.fs_realpath(path)
  if real and real:sub(1, #project + 1) ~= project .. "/" then -- the build would get the folder that it leads to
    return ("%s is a link that leads out of the project"):format(file)
  end
  return select(2, build.read(path))
end

---@param house hh.House
---@param asked string[] what has had its answer
---@param is_new boolean the sandbox is yet to be made, so its image can still be chosen
---@return hh.FirstOffer
local function offer_for(house, asked, is_new)
  local room = house.room
  local config, project = room.config.sandbox, assert(room.config.project)
  local offer = { sets = {}, packages = {}, asked = {}, lines = {} }
  local backend = config.backend and backends.find(config.backend, config.options)
  if not backend or (config.network or "allowlist") == "none" then
    return offer
  end
  local file = is_new and backend.builds == true and not config.build and find_devcontainer(project)
  if file and not tables.find(asked, file) then
    local problem = unusable(project, file)
    table.insert(offer.asked, file)
    if problem then
      room:tell_owner("warn", ("hh cannot use this project's dev container: %s."):format(shown(problem)))
    else
      offer.devcontainer = file
      table.insert(offer.lines, "start from its dev container, " .. shown(file))
    end
  end
  local known, problem = sets.load()
  if not known then
    room:tell_owner("warn", problem --[[@as string]])
    return offer
  end
  local found = tables.merge(sets.called_for(known, project), sets.called_for(known, assert(config.repo)))
  local has_list = config.network ~= "open" and tables.find(backend.networks, "allowlist")
  local installs = is_new and backend.accounts and OUR_IMAGES[config.image or ""]
  installs = installs and not (config.build or offer.devcontainer)
  for _, name in ipairs(tables.keys(found)) do
    local set = assert(Allowlist.parse("@" .. name))
    if not tables.find(asked, set.text) then
      table.insert(offer.asked, set.text)
      if has_list and house.egress.list:lacks(set) then
        table.insert(offer.sets, set)
        table.insert(offer.lines, ("reach %s, for %s"):format(Allowlist.describe(set), shown(found[name])))
      end
      for _, package in ipairs(installs and known[name].packages or {}) do
        local is_listed = tables.find(config.packages, package) or tables.find(offer.packages, package)
        offer.packages[#offer.packages + 1] = not is_listed and package or nil
      end
    end
  end
  offer.lines[#offer.lines + 1] = offer.packages[1] and "have the packages " .. table.concat(offer.packages, ", ")
  return offer
end

---@param house hh.House
---@param ask fun(question: string): boolean?
---@param fresh? boolean the room starts anew, and so does the question
local function put_offer(house, ask, fresh)
  local room, record = house.room, house.lifecycle.record
  local answer = not fresh and record.first_answer or { asked = {} }
  local offer = offer_for(house, answer.asked, fresh or not record:current())
  if not (offer.asked[1] or fresh) then
    return
  end
  local question = "For this project, the sandbox can:\n  - %s\nAllow that? The room remembers your answer."
  local yes = offer.lines[1] ~= nil and ask(question:format(table.concat(offer.lines, "\n  - ")))
  if yes == nil then
    return
  elseif yes then
    answer.packages = tables.join(answer.packages or {}, offer.packages)
    answer.devcontainer = offer.devcontainer or answer.devcontainer
    for _, set in ipairs(offer.sets) do
      house.egress:change(set, true, room.owner)
    end
  elseif offer.lines[1] then
    local hosts = offer.sets[1] and ("/egress allow %s still allows those hosts, and "):format(offer.sets[1].text)
    room:tell_owner("info", (hosts or "") .. "`hh DIR --fresh` asks again.")
  end
  answer.asked = tables.join(answer.asked, offer.asked)
  record.first_answer = answer.asked[1] and answer or nil
  local _, problem = record:save()
  if problem then
    room:tell_owner("warn", ("Your answer lasts only until the room closes: %s."):format(problem))
  end
end

---Asks what is still open, and puts the answer into the room's settings. Call it before the house starts.
---@param house hh.House of a folder
---@param opening hh.Opening
return function(house, opening)
  if opening.ask then
    put_offer(house, opening.ask, opening.fresh)
  end
  local room, answer = house.room, house.lifecycle.record.first_answer or {}
  local config, project = room.config.sandbox, assert(room.config.project)
  local backend = config.backend and backends.find(config.backend, config.options) or {}
  if answer.devcontainer and backend.builds == true and not config.build then
    local problem = unusable(project, answer.devcontainer)
    if problem then
      room:tell_owner("warn", ("This room goes without its dev container: %s."):format(shown(problem)))
    else
      config.build, config.image = project .. "/" .. answer.devcontainer, nil
    end
  end
  config.packages = tables.join(config.packages, answer.packages or {})
end
