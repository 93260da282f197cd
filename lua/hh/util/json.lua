-- JSON, for backends, harnesses and providers. The rest of hh.core.frame is hh's own wire formats.
local frame = require("hh.core.frame")

return { encode = frame.encode, decode = frame.decode, object = frame.object, null = frame.null }
