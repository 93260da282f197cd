-- Makes a password that is easy to read out: four words and a number, about 38 bits.
local uv = require("luv")

local WORDS = {}
for word in
  ([[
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
]]):gmatch("%a+")
do
  WORDS[#WORDS + 1] = word
end

---@return string
return function()
  local a, b, c, d, number = ("BBBBI4"):unpack(assert(uv.random(8, 0)) --[[@as string]])
  return table.concat({ WORDS[a + 1], WORDS[b + 1], WORDS[c + 1], WORDS[d + 1], 10 + number % 90 }, "-")
end
