-- `require("hh.backend")`: what hh offers to a backend. sandbox/backend.lua has the contract that one meets.
local programs = require("hh.sandbox.programs")

return {
  cached_program = programs.cached,
}
