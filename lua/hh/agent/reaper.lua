-- Ends an agent's processes. The helper kills them; the engine, which does not depend on the helper,
-- confirms it; and if it cannot, the sandbox is paused.
local fiber = require("hh.async.fiber")
local pauses = require("hh.sandbox.pauses")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LINK_SECONDS, ENGINE_SECONDS = 2, 20
local MOST_SPARED, COMMAND_BYTES = 256, 100

local reaper = {}

---@param conversation hh.Conversation
---@param job "reap"|"list"|"sweep"
---@return string[]
local function command(conversation, job)
  return { conversation.sandbox.helper, job, conversation.tag, tostring(conversation.account.uid or 0) }
end

---@param conversation hh.Conversation
---@param argv string[]
---@return string? output
local function through_link(conversation, argv)
  local sandbox = conversation.sandbox
  return (process.succeeded((fiber.timeout(LINK_SECONDS, sandbox.administer, sandbox, argv))))
end

---@param conversation hh.Conversation
---@return boolean done
local function kill_through_engine(conversation)
  local sandbox = conversation.sandbox
  local argv = sandbox.backend.exec(sandbox.instance.name, command(conversation, "reap"))
  return process.output(argv, { timeout = ENGINE_SECONDS }) ~= nil
end

---How many processes the engine sees. Where there are accounts only the account counts, since any
---member can give a process whatever arguments they like.
---@param conversation hh.Conversation
---@return integer? count nil if the engine does not say
function reaper.count(conversation)
  local sandbox, account = conversation.sandbox, conversation.account
  local list = sandbox.backend.processes
  local running = list and fiber.timeout(ENGINE_SECONDS, list, sandbox.instance.name)
  return running
    and #tables.filter(running, function(found)
      if account.uid then
        return found.user == account.login or found.user == tostring(account.uid)
      end
      return found.command:find(" run " .. conversation.tag, 1, true)
    end)
end

---@param conversation hh.Conversation
---@return string[]? pids of its processes
function reaper.list(conversation)
  local output = through_link(conversation, command(conversation, "list"))
  local pids = text.matches(output, "%d+")
  return output and #pids <= MOST_SPARED and pids or nil
end

---Kills all but the processes that the conversation keeps.
---@param conversation hh.Conversation
---@return string[]? commands of the first few that were killed; nil if some may still run
function reaper.sweep(conversation)
  local output = through_link(conversation, tables.join(command(conversation, "sweep"), conversation.spared))
  local killed = {}
  for line in (output or ""):sub(1, 4096):gmatch("[^\n]+") do
    table.insert(killed, text.brief(line, COMMAND_BYTES))
  end
  return output and killed
end

---@param conversation hh.Conversation
---@return boolean done by the helper's word
function reaper.kill(conversation)
  return through_link(conversation, command(conversation, "reap")) ~= nil
    or not conversation.sandbox.paused and kill_through_engine(conversation)
end

---@param conversation hh.Conversation
---@param killed boolean what `kill` said, which is all that there is for a backend that lists no processes
function reaper.confirm(conversation, killed)
  local sandbox = conversation.sandbox
  local backend, left = sandbox.backend, killed and 0 or nil
  if backend.processes then
    left = reaper.count(conversation)
    if left ~= 0 then
      kill_through_engine(conversation) -- which fails during a pause from outside, as the count does
      left = reaper.count(conversation)
    end
  end
  -- A sandbox that has died took its processes along, and the broker tells of that.
  if left == 0 or not left and sandbox.link.problem then
    return
  elseif not left and (killed or not sandbox.paused) and pauses.found(sandbox) then
    -- Someone else has paused it. This waits for the pause's end, and so has the link notice both.
    sandbox.scope:spawn(function()
      if not killed then
        sandbox:administer(command(conversation, "reap"))
      end
    end)
    return
  end
  if sandbox.fork and pauses.pause(sandbox) then
    return -- a paused fork is stopped
  end
  local outcome = pauses.pause(sandbox)
      and "so the sandbox is paused. /sbx resume lets it run again, /sbx save keeps its files, and"
    or "and the sandbox could not be paused."
  local warning = "Processes of %s's task may still be running, %s /sbx stop removes it."
  sandbox.room:notice("error", warning:format(conversation.agent, outcome))
  if sandbox.paused then
    sandbox.scope:spawn(function()
      sandbox:await_running()
      reaper.kill(conversation) -- one more try; whoever resumed it has chosen to go on either way
    end)
  end
end

return reaper
