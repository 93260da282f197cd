-- How long to wait for a model server that is busy.
local MOST_TRIES, MOST_SECONDS = 8, 300 -- for one call; an agent's own time-out is 600 s
local MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"

local backoff = {}

---@param date string as in "Sun, 06 Nov 1994 08:49:37 GMT"
---@return number? seconds from now
local function until_date(date)
  local day, month, year, hour, min, sec = date:match("(%d%d?) (%a%a%a) (%d%d%d%d) (%d%d):(%d%d):(%d%d) GMT")
  local index = month and MONTHS:find(month, 1, true)
  if not index then
    return nil
  end
  -- os.time reads both as local times, and the zone cancels out.
  local asked = { year = year, month = index // 3 + 1, day = day, hour = hour, min = min, sec = sec, isdst = false }
  return os.time(asked) - os.time(os.date("!*t") --[[@as osdateparam]])
end

---@param headers table<string, string> a response's
---@return number? seconds that the server asks for
function backoff.asked(headers)
  local after, milliseconds = headers["retry-after"] or "", tonumber(headers["retry-after-ms"] or "")
  local seconds = milliseconds and milliseconds / 1000 or tonumber(after) or until_date(after)
  return seconds and seconds > 0 and math.min(seconds, 1e6) or nil
end

---The waits for one call.
---@return fun(asked: number?): number? next_wait nil once it is time to give up
function backoff.new()
  local tries, waited = 1, 0
  return function(asked)
    -- Up to a quarter longer, at random, so that agents which were refused together do not return together.
    local seconds = asked or 2 ^ (tries - 1) * (1 + math.random() / 4)
    tries, waited = tries + 1, waited + seconds
    return tries <= MOST_TRIES and waited <= MOST_SECONDS and seconds or nil
  end
end

return backoff
