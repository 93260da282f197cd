-- Calls a model, for a task's advice or for the gate.
local Usage = require("hh.model.usage")
local bulk = require("hh.model.bulk")
local curl = require("hh.http.curl")
local failures = require("hh.model.failures")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local log = require("hh.util.log")
local options = require("hh.util.options")
local providers = require("hh.model.provider")
local replies = require("hh.model.replies")
local request = require("hh.http.request")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LISTING_BYTES, ERROR_BYTES = 4 * 1024 * 1024, 1024 * 1024
local REWRITTEN_BYTES = 64 * 1024 * 1024
local LIST_SECONDS, PROBE_SECONDS, ASK_SECONDS = 10, 2, 5
local FACT_SECONDS, REFUSAL_SECONDS = 3600, 60
local REPLY_TOKENS = 32768 -- at most, where a server sets no limit of its own
local STOCK_CONTEXT = 4096 -- Ollama's, where it cannot be asked for more
local CHAT = "/v1/chat/completions"
local MOST_TRIES, PATIENCE_SECONDS = 8, 300 -- with a busy server, for one call; an agent's own time-out is 600 s

---@class hh.ModelCall
---@field route string
---@field body? string JSON; without it, the call is a listing
---@field tokens? integer an estimate of the prompt, if one has been made
---@field purpose? "advice"|"simple"|"program" for an answer in chat; a harness's own call; or one through the gate
---@field text? string the question or task as it was typed
---@field headers? table<string, string> the caller's, of which the provider lets some through

---How a server differs from plain chat completions. Each is a file in dialects/.
---@class hh.Dialect
---@field path? string in place of the provider's
---@field settings fun(profile: hh.Profile, limits: hh.ModelLimits): table for `rewrite`
---@field rewrite fun(body: string, settings: table): string it may run in another process
---@field reply fun(profile: hh.Profile, response: hh.Response): hh.Response as chat completions

---What a model call needs of a meter.
---@class hh.Metering
---@field allow fun(self, profile: hh.Profile): boolean, string? may wait for the owner
---@field track fun(self, usage: hh.Usage): table counts it when the result is closed
---@field note fun(self, words: string) tells the room

local model = {}

local facts = {} ---@type table<string, { status: integer, answer: any, expires: number }> by address and model

---Lets a provider ask its server about itself. An answer is kept for an hour, and a refusal for a minute.
---@param profile hh.Profile
---@return hh.AskServer
function model.asker(profile)
  return function(path, json)
    local url = profile.url .. path
    local key = ("%s %s %s"):format(url, profile.model, profile.key_env)
    local known = facts[key]
    if not known or known.expires < fiber.now() then
      local call = { url = url, headers = model.provider(profile).headers(profile), json = json, timeout = ASK_SECONDS }
      local answer = request.send(call)
      if known and known.status == 200 and (not answer or answer.status ~= 200) then
        known.expires = fiber.now() + REFUSAL_SECONDS -- a server's bad moment does not change its model
      elseif not answer then
        return nil
      else
        local expires = fiber.now() + (answer.status == 200 and FACT_SECONDS or REFUSAL_SECONDS)
        facts[key] = { status = answer.status, answer = frame.decode(answer.body), expires = expires }
      end
    end
    return facts[key].status, facts[key].answer
  end
end

---@param profile hh.Profile
---@return hh.Provider
function model.provider(profile)
  return assert(providers.find(profile.provider))
end

model.address = failures.address

---The profile, with its model's `context`, `max_tokens` and `vision` where the server knows them. It may wait.
---@param profile hh.Profile
---@param ask? hh.AskServer
---@return hh.Profile copy
function model.described(profile, ask)
  local provider, known = model.provider(profile), {}
  if provider.limits and not provider.respond then
    local ok, limits = fiber.try(provider.limits, profile, ask or model.asker(profile))
    if not ok then
      options.warn(failures.mistake(profile, limits).text)
    end
    known = ok and limits or known
  end
  local context, reply = profile.context or Usage.valid(known.context), Usage.valid(known.max_tokens)
  if context and (reply or context) > context // 2 then -- a reply shares the context with its prompt
    reply = math.min(context // 4, REPLY_TOKENS)
  end
  return tables.merge({ context = context, max_tokens = reply, vision = known.vision }, profile)
end

---What an agent's program is told of its model, for telling when that has changed. It may wait.
---@param profile hh.Profile
---@return string? nil while that is a guess, since the server is down or lacks the model
function model.sizes(profile)
  local ask, is_guess = model.asker(profile), false
  local described = model.described(profile, function(...)
    local status, answer = ask(...)
    is_guess = is_guess or status ~= 200
    return status, answer
  end)
  return not is_guess and ("%s %s %s"):format(described.context, described.max_tokens, described.vision) or nil
end

---@param profile hh.Profile
---@return boolean whether its model is known to see images. It may wait.
function model.sees(profile)
  return model.described(profile).vision == true
end

---@param profile hh.Profile
---@param call hh.ModelCall
---@return string? body to send
---@return hh.Dialect? dialect
local function in_dialect(profile, call)
  local provider = model.provider(profile)
  local name = call.route == CHAT and provider.dialect and provider.dialect(profile, model.asker(profile))
  if not name then
    return call.body
  end
  local module = "hh.model.dialects." .. name
  local dialect = require(module)
  local job = { module = module, name = "rewrite", settings = dialect.settings(profile, model.described(profile)) }
  local body, problem = bulk.run(job, call.body, REWRITTEN_BYTES)
  if not body then
    error(("The request could not be rewritten for %s: %s."):format(name, problem), 0)
  end
  return body, dialect
end

---@param profile hh.Profile
---@param call hh.ModelCall
---@return hh.Response?
---@return hh.ModelFailure?
local function send(profile, call)
  local provider = model.provider(profile)
  if provider.respond then
    local response, failure = provider.respond(profile, call)
    if not response then
      return nil, failure
    end
    return tables.merge(response, { body = providers.guard_body(profile.provider, response.body) })
  end
  local routes = call.body and "inference" or "listing"
  local path = provider[routes][call.route]
  if type(path) ~= "string" then
    local words = "The %s provider's `%s` has no path for the route %s"
    return nil, failures.mistake(profile, words:format(profile.provider, routes, call.route))
  end
  local headers = tables.merge({ ["content-type"] = "application/json" }, provider.headers(profile))
  for _, name in ipairs(call.headers and provider.passes or {}) do
    headers[name] = headers[name] or call.headers[name]
  end
  -- Code takes more tokens than its size suggests.
  local is_long = call.body and (call.tokens or Usage.estimate(call.body)) * 4 // 3 > (profile.context or STOCK_CONTEXT)
  if is_long and provider.cuts and provider.cuts(profile, model.asker(profile)) then
    return nil, failures.would_cut(profile)
  end
  local sent, dialect = in_dialect(profile, call)
  local response, problem = curl.request(profile.url .. (dialect and dialect.path or path), headers, sent)
  if not response then
    return nil, failures.unreachable(profile, provider, problem)
  elseif response.status ~= 200 then
    local body <close> = response.body
    return nil, failures.refused(profile, provider, response, body:all(ERROR_BYTES) or "")
  end
  return dialect and dialect.reply(profile, response) or response
end

---Sends a request. Anything but a success is a failure.
---@param profile hh.Profile
---@param call hh.ModelCall
---@return hh.Response?
---@return hh.ModelFailure?
function model.open(profile, call)
  log.hide(profile.key)
  local ok, response, failure = fiber.try(send, profile, call)
  if not ok then
    return nil, failures.mistake(profile, response)
  end
  return response, failure
end

---@param profile hh.Profile
---@param call hh.ModelCall
---@param meter hh.Metering
---@param listener hh.ModelListener
---@return hh.ModelFailure?
---@return boolean? started
local function attempt(profile, call, meter, listener)
  local usage = Usage.new(call.tokens or Usage.estimate(call.body))
  local _ <close> = meter:track(usage)
  local response, failure = model.open(profile, call)
  local reply = { profile = profile, response = response, usage = usage, listener = listener }
  if response then
    local _ <close> = response.body
    reply.provider = model.provider(profile)
    failure = replies.read(reply)
  end
  usage.refused = not reply.started
  return failure, reply.started
end

---One call for inference: if the policy allows it, with its tokens counted, and with patience for
---a server that is busy. Any other failure is reported at once.
---@param profile hh.Profile
---@param call hh.ModelCall
---@param meter hh.Metering
---@param listener hh.ModelListener
---@return hh.ModelFailure?
---@return boolean? started the listener has had part of a reply
function model.call(profile, call, meter, listener)
  local allowed, reason = meter:allow(profile)
  if not allowed then
    return failures.forbidden(reason)
  end
  local tries, waited = 1, 0
  local failure, started = attempt(profile, call, meter, listener)
  while failure and failure.busy and not started do
    -- Up to a quarter longer, at random, so that agents which were refused together do not return together.
    local seconds = failure.busy.asked or 2 ^ (tries - 1) * (1 + math.random() / 4)
    if tries == MOST_TRIES or waited + seconds > PATIENCE_SECONDS then
      return failures.still_busy(failure, tries)
    end
    meter:note(
      ("%s is busy or rate-limited. Waiting %g s to try again."):format(profile.model, math.ceil(seconds * 10) / 10)
    )
    fiber.sleep(seconds)
    tries, waited = tries + 1, waited + seconds
    failure, started = attempt(profile, call, meter, listener)
  end
  return failure, started
end

---@class hh.Prompt
---@field system string
---@field user string
---@field images? { mimeType: string, data: string }[] in base64
---@field purpose string
---@field text string as it was typed

---@param prompt hh.Prompt
---@param format "openai"|"anthropic"
---@return string|table content of the user's message
local function content_of(prompt, format)
  local images = tables.map(prompt.images or {}, function(image)
    if format == "anthropic" then
      return { type = "image", source = { type = "base64", media_type = image.mimeType, data = image.data } }
    end
    return { type = "image_url", image_url = { url = ("data:%s;base64,%s"):format(image.mimeType, image.data) } }
  end)
  return images[1] and tables.join({ { type = "text", text = prompt.user } }, images) or prompt.user
end

---One exchange without tools.
---@param profile hh.Profile
---@param prompt hh.Prompt
---@param meter hh.Metering
---@param sink hh.Report
---@return string? problem
---@return string? stopped_by what ended the reply early
function model.chat(profile, prompt, meter, sink)
  local provider = model.provider(profile)
  local messages = { { role = "user", content = content_of(prompt, provider.format) } }
  -- Only Anthropic's format must name a limit for the reply.
  local sized = provider.format == "anthropic" and model.described(profile) or profile
  local ok, body = fiber.try(provider.request, sized, prompt.system, messages)
  if not ok then
    return failures.mistake(profile, body).text
  end
  local call = { route = provider.chat, body = frame.encode(body), purpose = prompt.purpose, text = prompt.text }
  local stopped_by, mistake, spoke = nil, nil, false
  local failure = model.call(profile, call, meter, {
    line = function(_, event)
      if type(event.thinking) == "string" then
        sink:thinking(event.thinking)
      end
      if type(event.text) == "string" then
        sink:text(event.text)
        spoke = spoke or event.text ~= ""
      end
      stopped_by, mistake = event.stopped_by or stopped_by, mistake or event.mistake
    end,
  })
  if mistake and not spoke then
    failure = failure or failures.mistake(profile, mistake)
  end
  if stopped_by then
    sink:note(("The reply was ended early by %s."):format(stopped_by))
  end
  return failure and failure.text, stopped_by
end

---@param profile hh.Profile
---@return string[]? names
---@return string? problem
---@return integer? status
local function fetch_names(profile)
  local response, failure = model.open(profile, { route = "/v1/models" })
  if not response then
    return nil, failure and failure.text, failure and failure.status
  end
  local body <close> = response.body
  local listing = frame.decode(body:all(LISTING_BYTES) or "")
  if type(listing) ~= "table" then
    return nil, ("%s does not answer as a model server. Check the host."):format(model.address(profile))
  end
  return tables.map(tables.typed(listing, "table", "data") or {}, function(entry)
    return tables.typed(entry, "string", "id") and text.brief(entry.id, 100)
  end)
end

---@param profile hh.Profile
---@return string[]? names of the server's models
---@return string? problem
function model.list(profile)
  local names, problem, code = fiber.timeout(LIST_SECONDS, fetch_names, profile)
  if code == "ETIMEDOUT" then
    return nil, ("Listing the models of %s %s. Check the server."):format(model.address(profile), problem)
  end
  return names, problem
end

---@param profile hh.Profile
---@return string? names of the server's models, for a person
---@return string? problem
function model.listing(profile)
  local names, problem = model.list(profile)
  return names and (names[1] and table.concat(names, ", ") or "The server has no models."), problem
end

---@param profile hh.Profile
---@return boolean whether its server answers promptly, if only to refuse the key
function model.answers(profile)
  local names, _, status = fiber.timeout(PROBE_SECONDS, fetch_names, profile)
  return names ~= nil or status == 401
end

return model
