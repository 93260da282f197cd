-- Which names are permitted, and which of them could be mistaken for each other.
local sys = require("hh.core.sys")

local LONGEST = 32
local REMEMBERED = 4096
local RULE = ("a name is 1 to %d letters, digits, dots, hyphens or underscores"):format(LONGEST)
  .. ", and starts with a letter or digit"

local names = {}

---@param from string
---@param to string one ASCII letter for each character of `from`
---@return table<string, string>
local function mapping(from, to)
  local map, index = {}, 0
  for character in from:gmatch(utf8.charpattern) do
    index = index + 1
    map[character] = to:sub(index, index)
  end
  return map
end

-- Greek capitals first, because their small letters resemble other Latin ones.
local CAPITALS = mapping("ΗΜΝΥΖ", "hmnyz")
local LETTERS = mapping(
  "авекмнорстухѕіјԁһӏԛԝαβεικνορτυχγϲıɑɡi01",
  "abekmhopctyxsljdhlqwabelkvoptuxyclaglol"
)

---@param code integer
---@param is_first boolean
---@return boolean
local function is_permitted(code, is_first)
  local class, character = sys.category(code):sub(1, 1), utf8.char(code)
  if class == "L" or class == "N" then
    return sys.fold(character) ~= "" -- some letters are invisible
  end
  return not is_first and (class == "M" or character:find("^[._-]$") ~= nil)
end

---@param name any
---@return boolean? ok
---@return string? problem
function names.check(name)
  local length = type(name) == "string" and utf8.len(name)
  if not length or length < 1 or length > LONGEST then
    return nil, RULE
  end
  for position, code in utf8.codes(name) do
    if not is_permitted(code, position == 1) then
      return nil, RULE
    end
  end
  return true
end

local shapes, remembered = {}, 0 -- a cache, since each newcomer is compared with everyone

---Look-alike names have the same shape.
---@param name string
---@return string
function names.shape(name)
  if not shapes[name] then
    if remembered == REMEMBERED then
      shapes, remembered = {}, 0
    end
    remembered = remembered + 1
    local folded = sys.fold((name:gsub(utf8.charpattern, CAPITALS))) or name
    shapes[name] = folded:gsub(utf8.charpattern, LETTERS):gsub("rn", "m"):gsub("[._-]", "")
  end
  return shapes[name]
end

---@param name string
---@param taken table<string, any>
---@return string? problem if it is one of those, or could be mistaken for one
function names.clash(name, taken)
  local shape = names.shape(name)
  for other in pairs(taken) do
    if names.shape(other) == shape then
      local how = other == name and "is taken" or "looks too much like " .. other
      return ("the name %s %s; pick another"):format(name, how)
    end
  end
end

return names
