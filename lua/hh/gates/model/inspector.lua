-- The process that reads a large request for inspection.lua. Its input is the model's name, as a line of
-- JSON, and then the request.
local frame = require("hh.core.frame")
local inspection = require("hh.gates.model.inspection")

local allowed = frame.decode(io.read("l"))
io.write(frame.encode(inspection.now(io.read("a"), allowed)))
