-- Puts each way in which a model call can fail into words: the cause, and the cure.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local masking = require("hh.util.masking")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local BAD_REQUEST, BAD_GATEWAY = 400, 502
local FINAL = 402 -- the one status that agents' programs neither retry nor take for a bad key
local QUOTABLE_BYTES = 12 -- of a key
local MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"

-- Statuses, and the codes and types of errors in a stream, that mean "later".
local BUSY =
  { 429, 502, 503, 504, 529, "overloaded_error", "rate_limit_error", "rate_limit_exceeded", "server_is_overloaded" }

-- How OpenAI, Anthropic, Gemini, vLLM, llama.cpp, LM Studio and others say that the prompt does not fit.
-- stylua: ignore
local FULL = {
  "context[ _]length", "context[ _]window", "context[ _]size", "context[ _]limit", "maximum context",
  "prompt is too long", "input is too long", "maximum prompt length", "maximum model length",
  "input token count.* exceeds", "request exceeds the maximum",
}
local OVER_RATE = "request too large for" -- for the tokens that the account may send in a minute, so no wait helps

-- How Ollama, OpenRouter, vLLM, llama.cpp and others say that they cannot call tools.
-- stylua: ignore
local NO_TOOLS = {
  "support tools", "support tool use", "support tool call", "tool choice requires", "tools param requires",
  "tools%p? are not supported", "tools%p? is not supported", "tools%p? not supported",
  "tool use is not supported", "tool call%a*%p? %a* ?not supported",
}

---@class hh.ModelFailure
---@field text string the cause and the cure
---@field status integer what a gate should answer
---@field no_tools? boolean the model has no tool support
---@field busy? { asked?: number } the server may take it later, after the seconds that it asked for
---@field full? boolean the prompt does not fit in the model's context
---@field final? boolean to try again within this task is of no use

local failures = {}

failures.TEXT_CALL =
  "The model wrote a tool call as text, so it did not run. Try a larger model, or the simple harness."
failures.EMPTY_REPLY = "The model's reply was empty. Ask again, or try another model."

---@param profile hh.Profile
---@return string its address, without any credentials
function failures.address(profile)
  return (profile.url:gsub("//[^/]*@", "//"))
end

---@param format string whose first place is for the server's address
---@param profile hh.Profile
---@param ... any
---@return hh.ModelFailure
local function failure(format, profile, ...)
  return { status = BAD_GATEWAY, text = text.trim(format:format(failures.address(profile), ...)) }
end

---@param profile hh.Profile
---@param words string
---@return string
local function without_key(profile, words)
  local key, masked = profile.key or "", masking.whole(words, { profile.key }, "[key]")
  if #key < QUOTABLE_BYTES then
    return masked
  end
  return (
    masked:gsub("[%w_*.-]+", function(word) -- servers also quote a key's start and end, as sk-ab***wxyz
      return (word:find(key:sub(1, 6), 1, true) or word:find(key:sub(-4), 1, true)) and "[key]" or nil
    end)
  )
end

---@param said any a server's error, or what holds one. Gemini's comes in a list.
---@return any
local function error_in(said)
  said = tables.at(said, 1) or said
  return tables.at(said, "error") or said
end

---@param said any
---@return string
local function words_of(said)
  local fault = error_in(said)
  local words = tostring(type(fault) == "table" and (fault.message or frame.encode(fault)) or fault)
  -- OpenRouter says only "Provider returned error", and passes on that provider's own.
  local raw = tables.at(fault, "metadata", "raw")
  return raw and ("%s: %s"):format(words, words_of(type(raw) == "string" and frame.decode(raw) or raw)) or words
end

---A server's words about an error, without our key, which some of them repeat.
---@param profile hh.Profile
---@param said any
---@return string
local function complaint(profile, said)
  return text.brief(without_key(profile, words_of(said)), 300)
end

---@param said any an error, or what holds one
---@param field string
---@return any
local function detail(said, field)
  return tables.at(error_in(said), field) or tables.at(said, field)
end

---@param said any
---@return boolean
local function is_out_of_credit(said)
  return detail(said, "code") == "insufficient_quota" or detail(said, "type") == "insufficient_quota"
end

---@param profile hh.Profile
---@param said any
---@return hh.ModelFailure? failure if the server says that the context is full
local function overflow(profile, said)
  local cause = complaint(profile, said):gsub("%.$", "")
  local whose = cause:lower():find(OVER_RATE) and "that your rate limit allows for"
    or text.fits(("%s %s %s"):format(detail(said, "code"), detail(said, "type"), cause):lower(), FULL) and "of"
  if whose then
    -- Agents shorten their history when they read "context length".
    local words = "The prompt exceeds the context length %s %s: %s. Use /ai reset, or give it less at a time."
    return { status = BAD_REQUEST, full = true, text = words:format(whose, profile.model, cause) }
  end
end

---@param profile hh.Profile
---@return hh.ModelFailure
function failures.would_cut(profile)
  if profile.context then
    return assert(overflow(profile, ("its context length is %d tokens"):format(profile.context)))
  end
  local words = "The server at %s is Ollama's /v1, which would cut a prompt this long and not say so. Use the provider "
    .. "ollama, with /api/show and /api/chat let through any proxy; or set `context` to its OLLAMA_CONTEXT_LENGTH."
  return tables.merge(failure(words, profile), { status = FINAL, final = true })
end

---@param status integer
---@return string
local function usual_cure(status)
  if status < 400 or status == 404 then
    return "Check the host and the model's name; /ai models lists them."
  elseif status == 429 then
    return "Try again shortly, or check your quota."
  elseif status >= 500 then
    return "Try again shortly, or see the server's log."
  end
  return ""
end

---The provider's advice. A mistake in giving it must not hide the failure itself.
---@param profile hh.Profile
---@param provider hh.Provider
---@param ... any
---@return string?
local function own_cure(profile, provider, ...)
  if provider.cure then
    local _, cure = fiber.try(provider.cure, profile, ...)
    return cure and without_key(profile, cure)
  end
end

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
local function wait_asked(headers)
  local after, milliseconds = headers["retry-after"] or "", tonumber(headers["retry-after-ms"] or "")
  local seconds = milliseconds and milliseconds / 1000 or tonumber(after) or until_date(after)
  return seconds and seconds > 0 and math.min(seconds, 1e6) or nil
end

---The server answered with another status than 200.
---@param profile hh.Profile
---@param provider hh.Provider
---@param response hh.Response
---@param body string
---@return hh.ModelFailure
function failures.refused(profile, provider, response, body)
  local status, answer = response.status, frame.decode(body) or body
  local full = tables.find({ 400, 413, 422, 429, 500 }, status) and overflow(profile, answer)
  if full then
    return full
  end
  local said = complaint(profile, answer)
  local cure = own_cure(profile, provider, status, said) or usual_cure(status)
  local is_about_key = status == 401 or status == 403
  if status == 401 and profile.key then
    said, cure = "the key was refused", ("Check %s."):format(profile.key_env or "it")
  elseif is_about_key and profile.key then
    cure = ("Check what %s may do."):format(profile.key_env or "the key")
  elseif is_about_key then
    cure = "If it wants a key, name the key's variable with key_env."
  end
  local cause = said == "" and "it gave no reason" or said:gsub("%.$", "")
  local refusal = failure("%s answered %d for %s: %s. %s", profile, status, profile.model, cause, cure)
  refusal.status = status >= 400 and status or BAD_GATEWAY
  refusal.no_tools = text.fits(said:lower(), NO_TOOLS) or nil
  local asked = wait_asked(response.headers or {})
  if is_out_of_credit(answer) then
    refusal.status, refusal.final = FINAL, true
  elseif tables.find(BUSY, status) then
    refusal.busy = { asked = asked }
  end
  return refusal
end

---@param profile hh.Profile
---@param provider hh.Provider
---@param problem string?
---@return hh.ModelFailure
function failures.unreachable(profile, provider, problem)
  local cure = own_cure(profile, provider) or "Check that it is running, and the profile's host."
  return failure("Cannot reach the model server at %s: %s. %s", profile, problem, cure)
end

---@param profile hh.Profile
---@param content_type string
---@return hh.ModelFailure
function failures.not_a_stream(profile, content_type)
  local format = "%s answered with %s, not a model's stream. Check the profile's host and provider."
  return failure(format, profile, text.brief(content_type, 60))
end

---@param profile hh.Profile
---@param problem string
---@return hh.ModelFailure
function failures.cut(profile, problem)
  return failure("The reply from %s was cut: %s. Check the server, and try again.", profile, problem)
end

---@param profile hh.Profile
---@param said any the error in the stream
---@return hh.ModelFailure
function failures.in_mid_reply(profile, said)
  local is_busy = tables.find(BUSY, detail(said, "code")) or tables.find(BUSY, detail(said, "type"))
  local cause = complaint(profile, said):gsub("%.$", "")
  local broken = failure("%s failed in mid-reply: %s. Try again.", profile, cause)
  broken.busy = is_busy and {} or nil
  return overflow(profile, said) or broken
end

---@param last hh.ModelFailure the busy server's
---@param tries integer
---@return hh.ModelFailure
function failures.still_busy(last, tries)
  local asked = last.busy and last.busy.asked
  local wish = asked and (" The server asks for a wait of %d s."):format(math.ceil(asked)) or ""
  local words = ("%s hh stopped waiting after %s.%s"):format(
    last.text,
    tries == 1 and "1 try" or tries .. " tries",
    wish
  )
  return { status = FINAL, final = true, text = words }
end

---@param reason string? the policy's, or the owner's
---@return hh.ModelFailure
function failures.forbidden(reason)
  return { status = FINAL, final = true, text = ("The model was not called: %s."):format(reason) }
end

---The provider's own code failed.
---@param profile hh.Profile
---@param problem any with the file and the line
---@return hh.ModelFailure
function failures.mistake(profile, problem)
  return { status = BAD_GATEWAY, text = without_key(profile, tostring(problem)) }
end

---@param excess string what the model did
---@return hh.ModelFailure
function failures.bad_calls(excess)
  local words = "The model %s, so hh stopped its reply. Tell it so in a follow-up."
  return { status = FINAL, final = true, text = words:format(excess) }
end

---@param limit integer bytes
---@return hh.ModelFailure
function failures.too_long(limit)
  return { status = BAD_GATEWAY, text = ("The model's reply passed %s, so hh stopped it."):format(text.size(limit)) }
end

return failures
