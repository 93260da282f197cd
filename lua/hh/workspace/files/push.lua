-- A push that says which ignored and private files it copies, or leaves them out.
local paths = require("hh.util.paths")
local sensitive = require("hh.workspace.files.sensitive")
local tables = require("hh.util.tables")
local transfer = require("hh.workspace.files.transfer")

---@class hh.SurveyedPush: hh.Pushed
---@field ignored string[] paths below the folder that git ignores
---@field secret string[] others that look private
---@field remark? string names them in a sentence, as copied or as left out

---@param found hh.Sensitive
---@param clean? boolean
---@return string?
local function remark(found, clean)
  local kinds = tables.join(
    { found.ignored[1] and ("ignored by git: %s"):format(sensitive.list(found.ignored)) },
    { found.secret[1] and ("private: %s"):format(sensitive.list(found.secret)) }
  )
  local whole = found.whole == "ignored" and "git ignores it" or "It looks private"
  local said = tables.join({ found.whole and whole .. ", and every driver can now read it." }, {
    kinds[1] and (clean and "Left out, as %s." or "Every driver can now read what is %s."):format(
      table.concat(kinds, "; and ")
    ),
  })
  return said[1] and table.concat(said, " ")
end

---@param sandbox hh.Sandbox
---@param from string on the host
---@param to? string
---@param options? hh.TransferOptions|{ clean?: boolean } `clean` leaves out those that are below a folder
---@return hh.SurveyedPush?
---@return string? problem
return function(sandbox, from, to, options)
  local clean = options and options.clean
  local found, problem = sensitive.survey(paths.resolve(from))
  if not found then
    return nil, ("cannot push %s: %s"):format(from, problem)
  end
  local without = clean and tables.join(found.ignored, found.secret) or nil
  local pushed, cause = transfer.push(sandbox, from, to, tables.merge(options, { without = without }))
  return pushed and tables.merge(
    pushed,
    { ignored = found.ignored, secret = found.secret, remark = remark(found, clean) }
  ),
    cause
end
