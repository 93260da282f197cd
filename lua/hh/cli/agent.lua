-- `hh agent`: keeps an agent in a room for as long as this process lives, and rejoins after a drop. The profile and
-- its key come from here; the room carries out the tasks, as it does any agent's.
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local modules = require("hh.modules")
local profiles = require("hh.model.profiles")
local schema = require("hh.util.schema")
local signals = require("hh.async.signals")
local tables = require("hh.util.tables")

local FRAME_BYTES = 4 * 1024 * 1024
local SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 5

---@param message string
local function tell(message)
  io.stderr:write("hh: ", message, "\n")
end

---Serves one connection to its end.
---@param stream hh.Stream
---@return boolean joined
---@return string? farewell why the room sent us away, unless it was closing
local function serve(stream)
  local _ <close> = stream
  local joined = false
  for frame in frames.reader(stream, FRAME_BYTES) do
    if frame and frame._room == "bye" then
      return joined, not frame.closing and frame.text or nil
    elseif frame and frame._room == "welcome" then
      joined = true
      tell(("joined %s as %s"):format(frame.room, frame.name))
    end
  end
  return joined
end

---@param options table
---@param profile hh.Profile
---@return nil
---@return string? problem
local function stay(options, profile)
  local hello, pause = { name = options.name, kind = "agent", profile = profile }, SHORTEST_PAUSE
  local stream, room = control.connect(options.room, hello)
  if not stream then
    return nil, room
  end
  while true do
    local joined, farewell = serve(stream)
    if farewell and joined then
      tell(farewell)
      return nil
    elseif farewell then
      return nil, farewell
    end
    tell(("lost the room %s; waiting for it to come back"):format(room))
    if joined then
      pause = SHORTEST_PAUSE
    end
    repeat
      fiber.sleep(pause)
      pause = math.min(pause * 2, LONGEST_PAUSE)
      stream = control.connect(room, hello)
    until stream
  end
end

---@type hh.Subcommand
return {
  summary = "Add an agent to a room on this machine, for as long as this command runs.",

  define = function(command)
    command:option("--room", "The room's name or socket; not needed while just one is open.")
    command:option("--name", "The agent's name.", "oracle")
    command:option("--profile", "A profile in models.toml.")
    command:option("--provider", "ollama, openai, anthropic or rehearsal.")
    command:option("--model", "The model.")
    local harnesses = table.concat(tables.without(tables.keys(modules.own_files("harness")), "acp"), ", ")
    command:option("--harness", harnesses .. ", or one of your own.")
    command:option("--max-turns", "Model calls for each task."):convert(tonumber)
  end,

  run = function(options)
    local chosen = tables.pick(options, { "provider", "model", "harness", "max_turns" })
    local problem = schema.check(schema.record(profiles.FIELDS), chosen, "agent")
    if problem then
      return nil, problem
    end
    chosen.profile = options.profile
    local profile, cause = profiles.resolve(chosen)
    if not profile then
      return nil, cause
    end
    local _, failure = signals.until_stopped(signals.STOP, stay, options, profile)
    return nil, failure -- a signal is the usual way to end it
  end,
}
