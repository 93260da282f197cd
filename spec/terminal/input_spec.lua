-- Who gets keys into which terminal, after any history. The sandbox is a stand-in whose shells only read.
local Stage = require("spec.support.stage")
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local random = require("spec.support.random")
local sys = require("hh.core.sys")

local KEYS = { "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5" }
local NAMES = { "bob", "carol", "kim" }

-- `heard` gets the options of each shell that reads something.
local function pretend_sandbox(stage, heard)
  local function succeed()
    return { code = 0, stdout = "", stderr = "" }
  end
  local function account()
    return { uid = 20001 }
  end
  stage.house.broker.sandbox = {
    scope = stage.room.scope,
    backend = { accounts = true },
    instance = {},
    notes = {},
    at_end = succeed,
    helper = "helper",
    accounts = { get = account, sync = succeed },
    exec = succeed,
    administer = succeed,
    room = stage.room,
    prefix = "/opt/hh",
    typist_file = tostring,
    shell_tag = tostring,
    spawn = function(_, _, options)
      local shell = { member = options.member, confined = options.confined }
      local stream = Stream.new({
        send = function(bytes)
          heard[#heard + 1] = bytes ~= "" and shell or nil
        end,
        backlog = function()
          return 0
        end,
      })
      return setmetatable({ stream = stream, resize = succeed, wait = fiber.forever }, { __close = succeed })
    end,
  }
end

describe("any order of joins, leaves, grants and revokes", function()
  random.it("lets keys into a terminal exactly when their sender has the right to it", function()
    local passed = { main = 0, logs = 0, root = 0, own = 0 }
    for run = 1, 6 do
      local stage <close> = Stage.new():start()
      local room, heard, terminals = stage.room, {}, stage.house.terminals
      pretend_sandbox(stage, heard)
      assert(not stage.house.loader:install("term", require("hh.plugins.term")))
      room.config.members.kim = { keys = KEYS }
      assert(room:command("/term new logs") and stage.house.handle.terminals:open("root", { user = "root" }))
      -- The model: who holds what, and every connection that there ever was, closed ones too.
      local drive, sudo, own, barred, everyone = {}, {}, {}, {}, false
      local connections, open = {}, { bob = 0, carol = 0, kim = 0 }
      for step = 1, 150 do
        local name, action = NAMES[math.random(3)], math.random(14)
        local some = connections[math.random(math.max(1, #connections - 3), math.max(1, #connections))]
        if action <= 2 then
          local client = room:join({ name = name, auth = name == "kim" and "key" or "password" }, function() end)
          connections[#connections + 1] = client and { client = client, name = name, open = true }
          own[name] = own[name] or client and open[name] == 0 and everyone and not barred[name]
          open[name] = open[name] + (client and 1 or 0)
        elseif action == 3 and some and some.open then
          some.client:close()
          some.open, open[some.name] = false, open[some.name] - 1
          if some.name ~= "kim" then
            drive[some.name], sudo[some.name], own[some.name] = nil, nil, nil
          end
        elseif action >= 4 and action <= 6 then
          local held = ({ drive, sudo, own })[action - 3]
          room:command(({ "/grant %s", "/sudo %s", "/grant %s own" })[action - 3]:format(name))
          held[name] = held[name] or open[name] > 0
        elseif action == 7 or action == 8 then
          room:command("/revoke " .. name)
          barred[name] = barred[name] or own[name] and not drive[name]
          own[name], drive[name] = own[name] and drive[name], nil
        elseif action == 9 then
          room:command("/unsudo " .. name)
          sudo[name] = nil
        elseif action == 10 and not everyone then
          room:command("/grant * own")
          everyone, barred = true, {}
          for _, each in ipairs(NAMES) do
            own[each] = own[each] or open[each] > 0
          end
        elseif action == 10 then
          room:command("/revoke *")
          everyone, own = false, {}
        elseif some and some.open then
          local line = ({ "/term mine", "/grant * own", "/grant " .. name, "/term take" })[math.max(action - 10, 1)]
          room:command(line, some.client)
        end
        fiber.sleep(0) -- shells open and close

        for _, terminal in ipairs(terminals.all) do
          local owner = terminal.owner
          assert(not owner or drive[owner] or own[owner], "a terminal outlived its owner's rights")
          for _, connection in ipairs(connections) do
            local who = connection.name
            local may = terminal.name == "root" and drive[who] and sudo[who]
              or terminal.name ~= "root" and not owner and drive[who]
              or owner == who
            stage.typed, heard[1] = "", nil
            terminal.keyboard:release()
            connection.client:send({ _sbx = "input", term = terminal.name, b64 = sys.base64("x\r") })
            local got = stage.typed ~= "" or heard[1] ~= nil
            if got ~= (connection.open and may or false) then
              error(("run %d, step %d: %s's keys in %s: %s"):format(run, step, who, terminal.name, got))
            elseif got and owner then
              assert.equal(who, heard[1].member)
              assert(heard[1].confined or drive[who] or sudo[who], "a learner has a shell without walls")
            end
            local kind = owner and "own" or terminal.name
            passed[kind] = passed[kind] + (got and 1 or 0)
          end
        end
      end
    end
    for kind, count in pairs(passed) do
      assert(count > 0, "no key ever reached " .. kind)
    end
  end)
end)
