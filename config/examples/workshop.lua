-- A workshop: `hh workshop.lua`, then /invite lan. Everyone who joins gets a shell of their own, and a
-- copy of the exercise. F9 shows you every screen. docs/teaching.md has the rest.
local EXERCISE = [[
mkdir -p exercise
echo 'Make greet.sh print your name. Type /hand in the chat if you are stuck.' >exercise/README
printf '#!/bin/sh\necho "Hello, world"\n' >exercise/greet.sh
chmod +x exercise/greet.sh]]

---@type hh.RoomFile
return {
  name = "workshop",
  capacity = 40,
  greeting = "Welcome! Your exercise is in ~/exercise. /hand calls the mentor.",
  sandbox = {
    backend = "podman",
    image = "hh-base",
    setup = { EXERCISE }, -- or bring your own: files = { exercise = "path/on/this/machine" }
    limits = { memory = "4g", processes = 4096 },
  },

  policy = {
    -- Learners see their own terminal, the shared ones and yours, but not each other's.
    terminal = function(request, default)
      local actor, owner = request.actor, request.terminal.owner
      if owner and owner ~= actor.name and owner ~= request.room.owner and not actor.driver then
        return request.action == "view" and request.terminal.showing == true, "it is another learner's"
      end
      return default(request)
    end,
  },

  on = {
    sandbox = function(status, room)
      if status.state == "ready" then
        room:command("/grant * own")
        room:command("/handout exercise")
      end
    end,
  },
}
