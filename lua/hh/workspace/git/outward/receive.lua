-- Brings the objects of a sandbox's work to a repository on the host. They wait in a folder of their own until git
-- has checked them all.
local Git = require("hh.workspace.git.git")
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local inside = require("hh.workspace.git.inside")
local offers = require("hh.workspace.git.outward.offer")
local pack = require("hh.workspace.git.pack")
local pipeline = require("hh.async.pipeline")
local tables = require("hh.util.tables")
local uv = require("luv")

local PACK_BYTES = 16 << 30
local RECENT_COMMITS = 1000 -- named to the sandbox as ones that it need not send, beside the tip of each ref
local EMPTY_PACK_BYTES = 12 + 32

---Has git make sure that each id leads to a commit, with all that it needs.
---@param git hh.Git
---@param offer hh.Offer
---@return string? problem
local function verify(git, offer)
  local ids = tables.join(tables.values(offer.branches), tables.values(offer.others))
  local walking <close> =
    fiber.spawn(git.run, git, { "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all" }, Git.lines(ids))
  local kinds, problem = git:run({ "cat-file", "--batch-check=%(objecttype)" }, Git.lines(ids, "^{commit}\n"))
  if kinds and kinds:find("missing") then
    return "the sandbox named a commit that it did not send"
  end
  return problem or select(2, walking:join())
end

---Moves a checked pack into the repository. Its index goes last, since that is what git looks for.
---@param from string
---@param to string
---@return string? problem
local function admit(from, to)
  local name = fs.list(from, "^(pack%-%x+)%.pack$")[1]
  if name and assert(uv.fs_stat(("%s/%s.pack"):format(from, name))).size > EMPTY_PACK_BYTES then
    fs.mkdir(to)
    for _, file in ipairs({ name .. ".pack", name .. ".idx" }) do
      local moved, problem = uv.fs_rename(from .. "/" .. file, to .. "/" .. file)
      if not moved then
        return problem
      end
    end
  end
end

---@param checkout hh.Checkout
---@return string stdin for the offer's script
local function known_to(checkout)
  local said = checkout.git:each(
    { "rev-list", "--all", "--max-count=" .. RECENT_COMMITS },
    { "for-each-ref", "--format=%(objectname) %(refname)" }
  )
  local tips = (said[2] or ""):gsub(" [^\n]*", "")
  local known = tables.join(Git.split(said[1], "\n"), Git.split(tips, "\n"))
  return inside.lists({ known = known, same = Git.split(said[2], "\n"), exclude = checkout:rules().exclude })
end

---@param pair hh.Pair
---@param git hh.Git one that writes aside
---@param accept fun(source: string): string?
---@param alive fun()
---@return hh.Offer?
---@return string? problem
local function transfer(pair, git, accept, alive)
  local function progress(line)
    alive()
    pair.progress(line)
  end
  local argv = inside.command(offers.SCRIPT, offers.arguments(pair))
  local running <close>, problem = pair.sandbox:spawn(argv, { plain = true, cwd = "/" })
  if not running then
    return nil, problem
  end
  running.stdin:send(known_to(pair.checkout))
  running.stdin:shutdown()
  local sender = pack.watch(running, "in the sandbox", progress)
  local offer, fault = offers.read(running.stdout, pair.checkout.format == "sha256" and 64 or 40)
  if not offer then
    return nil, fault or sender:failure() or "the sandbox's git said nothing"
  end
  fault = accept(offer.source)
  if fault then
    return nil, fault
  end
  local receiver <close>, cause =
    git:spawn({ "index-pack", "--stdin", "-v", "--strict", "--fix-thin", "--max-input-size=" .. PACK_BYTES })
  if not receiver then
    return nil, cause
  end
  fault = pipeline.carry(sender, pack.watch(receiver, "on this machine", progress), alive)
  offer.said = sender.said
  return not fault and offer or nil, fault
end

---No ref is changed.
---@param pair hh.Pair
---@param accept fun(source: string): string? gives the reason, if a repository with those marks is not to be fetched
---@return hh.Offer?
---@return string? problem
return function(pair, accept)
  local objects = pair.checkout.objects
  local draft <close> = drafts.claim(objects .. "/tmp_objdir-hh-")
  local git, problem = pair.checkout.git:aside(draft.path)
  if not git then
    return nil, problem
  end
  local offer, cause = pack.while_alive(function(alive)
    return transfer(pair, git, accept, alive)
  end)
  cause = cause or verify(git, offer --[[@as hh.Offer]]) or admit(draft.path .. "/pack", objects .. "/pack")
  return not cause and offer or nil, cause
end
