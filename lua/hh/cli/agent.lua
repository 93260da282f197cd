-- `hh agent`: a bridge as a process of its own, which rejoins after a drop.
local Bridge = require("hh.agent.bridge")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local profiles = require("hh.model.profiles")
local schema = require("hh.util.schema")
local signals = require("hh.async.signals")

local FRAME_BYTES = 4 * 1024 * 1024
local SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 5

---@param message string
local function tell(message)
  io.stderr:write("hh: ", message, "\n")
end

---Serves one connection to its end.
---@param stream hh.Stream
---@param bridge hh.Bridge
---@return boolean joined
---@return string? farewell why the room sent us away, unless it was closing
local function serve(stream, bridge)
  local _ <close> = stream
  local scope <close> = fiber.scope()
  local joined = false
  for frame in frames.reader(stream, FRAME_BYTES) do
    if frame and frame._room == "bye" then
      if frame.closing then
        return joined
      end
      return joined, frame.text
    elseif frame and frame._room == "welcome" then
      joined = true
      tell(("joined %s as %s"):format(frame.room, frame.name))
      scope:start(bridge.run, bridge, function(outgoing)
        frames.send(stream, outgoing)
      end)
    elseif frame then
      bridge:receive(frame)
    end
  end
  return joined
end

---@param options table
---@param bridge hh.Bridge
---@return string? problem
local function stay(options, bridge)
  local hello, pause = { name = options.name, kind = "agent" }, SHORTEST_PAUSE
  local stream, room = control.connect(options.room, hello)
  if not stream then
    return room
  end
  while true do
    local joined, farewell = serve(stream, bridge)
    if farewell and joined then
      tell(farewell)
      return nil
    elseif farewell then
      return farewell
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
  summary = "Run an agent as a process of its own, in a room on this machine.",

  define = function(command)
    command:option("--room", "The room's name or socket; not needed while just one is open.")
    command:option("--name", "The agent's name.", "oracle")
    command:option("--profile", "A profile in models.toml.")
    command:option("--provider", "ollama, openai, anthropic or rehearsal.")
    command:option("--model", "The model.")
    command:option("--harness", "goose, opencode, goose-run, simple, or one of your own.")
    command:option("--max-turns", "Model calls for each task."):convert(tonumber)
  end,

  run = function(options)
    local chosen = {
      provider = options.provider,
      model = options.model,
      harness = options.harness,
      max_turns = options.max_turns,
    }
    local problem = schema.check(schema.record(profiles.FIELDS), chosen, function()
      return "agent"
    end)
    if problem then
      return nil, problem
    end
    chosen.profile = options.profile
    local profile, cause = profiles.resolve(chosen)
    if not profile then
      return nil, cause
    end
    local failure, signal = signals.until_stopped(function()
      return stay(options, Bridge.new(options.name, profile))
    end)
    if not signal then
      return nil, failure
    end
  end,
}
