-- Each of config/examples/. goose_spec.lua has the tour, team_spec.lua the team, conformance_spec.lua
-- bubblewrap.lua, and evaluate_spec.lua the evaluation.
local examples = require("spec.support.examples")
local paths = require("hh.util.paths")

describe("the example", function()
  examples(paths.shipped("config/examples"))
end)
