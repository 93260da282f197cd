-- Makes a password that is easy to read out: words of 8 bits each, and a number.
local text = require("hh.util.text")
local uv = require("luv")

local LIST = [[
acorn amber anchor apple apron arrow atlas attic autumn badge bagel bamboo banana banjo barrel basket
beacon beaver bench bicycle biscuit blanket bonus bottle branch bridge bronze bubble bucket buffalo butter button
cabin cactus camel camera candle canoe canyon captain carbon carpet carrot castle cello chalk cherry chimney
circus citrus cliff clock cloud clover cobalt coconut coffee comet compass copper cotton cousin crayon cricket
crystal daisy dancer delta denim diamond dinner doctor dolphin domino donkey dragon drum eagle echo elbow
engine fabric falcon feather fiddle finger flag flute forest fossil fountain fox frog galaxy garden garlic
giant ginger glacier globe goat golden granite grape guitar hammer harvest hazel helmet hippo honey hotel
igloo insect iron island ivory jacket jaguar jelly jigsaw jungle kayak kettle kitten kiwi koala ladder
lagoon lantern laptop lava lemon leopard lily lion lizard lobster magnet mango maple marble meadow melon
mirror monkey moon mosaic motor muffin museum mustard napkin nectar needle noodle north number ocean olive
onion opera orange orbit otter oven oyster paddle palace panda paper parrot pasta peanut pebble pelican
pencil penguin pepper piano picnic pilot pirate pizza planet plastic pocket pony potato pretzel pumpkin puppy
purple puzzle rabbit radar radio rainbow raven ribbon river robot rocket ruby saddle salad salmon sandal
satin school shadow shark shovel silver sister sketch sofa spider spinach spoon spring stamp stone sugar
summer sunset swan table taxi temple tennis thunder ticket tiger timber toast tomato topaz tower tractor
trumpet tulip tunnel turtle umbrella valley velvet violin volcano waffle wagon walnut window winter yellow zebra
]]
local WORDS = text.matches(LIST, "%a+")

---@param count? integer of words; four by default, which makes about 38 bits
---@return string
return function(count)
  local words = assert(uv.random(count or 4, 0)) --[[@as string]]
  local number = ("I4"):unpack(assert(uv.random(4, 0)) --[[@as string]])
  return words:gsub(".", function(byte)
    return WORDS[byte:byte() + 1] .. "-"
  end) .. 10 + number % 90
end
