-- The process that works on a large request for bulk.lua. Its input is the job, as a line of JSON, and then the request.
local frame = require("hh.core.frame")

local job = frame.decode(io.read("l"))
io.write(require(job.module)[job.name](io.read("a"), job.settings))
