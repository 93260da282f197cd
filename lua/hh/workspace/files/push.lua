-- A push that leaves a folder's private files behind, and says what it left out and what drivers can now read.
local paths = require("hh.util.paths")
local private = require("hh.workspace.files.private")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local transfer = require("hh.workspace.files.transfer")

---@class hh.PushOptions: hh.TransferOptions
---@field clean? boolean leaves out what git ignores
---@field public private? boolean also copies the private files in a folder

---@class hh.SurveyedPush: hh.Pushed
---@field ignored string[] paths below the folder that git ignores, and that are not private
---@field secret string[] paths below the folder that look private
---@field remark? string names them in a sentence, as copied or as left out

---@param survey hh.Survey
---@param options hh.PushOptions
---@return string?
local function remark(survey, options)
  local left, copied = {}, {}
  if survey.ignored[1] then
    table.insert(options.clean and left or copied, "ignored by git: " .. text.list(survey.ignored))
  end
  if survey.secret[1] then
    table.insert(options.private and copied or left, "private: " .. text.list(survey.secret))
  end
  local whole = survey.whole == "ignored" and "git ignores it" or "It looks private"
  local sentences = tables.join(
    { survey.whole and whole .. ", and every driver can now read it." },
    { copied[1] and ("Every driver can now read what is %s."):format(table.concat(copied, "; and ")) },
    { left[1] and ("Left out, as %s."):format(table.concat(left, "; and ")) }
  )
  return sentences[1] and table.concat(sentences, " ")
end

---@param sandbox hh.Sandbox
---@param from string on the host
---@param to? string
---@param options? hh.PushOptions
---@return hh.SurveyedPush?
---@return string? problem
return function(sandbox, from, to, options)
  options = options or {}
  local survey, problem = private.survey(paths.resolve(from))
  if not survey then
    return nil, ("cannot push %s: %s"):format(from, problem)
  end
  -- Each path is named once: as private, or as part of an ignored folder that stays behind.
  survey.secret = private.outside(survey.secret, options.clean and survey.ignored or {})
  survey.ignored = tables.filter(private.outside(survey.ignored, survey.secret), function(name)
    return not tables.find(survey.secret, (name:gsub("/$", "")))
  end)
  local without = tables.join(survey.secret, options.clean and survey.ignored or {})
  local pushed, cause =
    transfer.push(sandbox, from, to, tables.merge(options, { without = without, closed = survey.whole == "private" }))
  if pushed and options.private and survey.secret[1] then
    -- In an archive of their own, since tar gives one mode to all that it packs.
    local rest = tables.merge(options, { only = survey.secret, closed = true, into = pushed.path })
    cause = select(2, transfer.push(sandbox, from, to, rest))
  end
  if cause then
    return nil, cause
  end
  return tables.merge(pushed, { ignored = survey.ignored, secret = survey.secret, remark = remark(survey, options) })
end
