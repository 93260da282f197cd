-- JSON as editors save it: with comments and trailing commas.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local lpeg = require("lpeg")

local P, S = lpeg.P, lpeg.S

---Spaces in place of all but line ends, so that an error's line and column stay right.
---@param dropped string
---@return string
local function blank(dropped)
  return (dropped:gsub("[^\n]", " "))
end

local quoted = '"' * ("\\" * P(1) + (1 - S('"\n'))) ^ 0 * '"'
local comment = "//" * (1 - P("\n")) ^ 0 + "/*" * (1 - P("*/")) ^ 0 * "*/"
local trailing = "," * #((S(" \t\r\n") + comment) ^ 0 * S("]}"))
local plain = lpeg.Cs((quoted + (comment + trailing) / blank + 1) ^ 0)

local jsonc = {}

---@param path string
---@param keep_null? boolean as for `frame.decode`
---@return any
---@return string? problem with its line and column
function jsonc.read(path, keep_null)
  local source, problem = fs.read_text(path)
  if not source then
    return nil, problem
  end
  return frame.decode(plain:match(source), keep_null)
end

return jsonc
