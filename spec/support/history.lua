-- A task of one call in a history, without an agent.

---@param history hh.History
---@param number integer
---@param script string
---@return hh.TaskRecord
return function(history, number, script)
  local record = history:begin({ task = number, agent = "oracle" })
  history:call(record, 1)
  local result = assert(history.sandbox:exec({ "sh", "-ec", script }))
  assert(result.code == 0, result.stderr)
  history:finish(record)
  return record
end
