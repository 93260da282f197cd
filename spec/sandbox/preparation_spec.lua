local Preparation = require("backends.container.preparation")
local Project = require("spec.support.project")
local fiber = require("hh.async.fiber")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

describe("launches that need one image", function()
  local key, waiting, through, scope

  before_each(function()
    key, waiting, through, scope = sandboxes.unique(), 0, {}, fiber.scope()
  end)

  after_each(function()
    scope:close()
  end)

  local function queue(count)
    for _ = 1, count do
      scope:spawn(function()
        local turn = Preparation.await(key, function()
          waiting = waiting + 1
        end)
        table.insert(through, turn)
        fiber.forever()
      end)
    end
    wait("them to wait", function()
      return waiting == count
    end)
    assert.same({}, through)
  end

  it("all go on when the first has finished, and wait for no other image", function()
    local first <close> = Preparation.await(key, error)
    queue(3)
    Preparation.await(key .. " another", error):close()
    first:finish()
    wait("all three", function()
      return #through == 3
    end)
  end)

  it("go on one at a time when the first is killed, or gives up", function()
    local source = 'require("backends.container.preparation").await(..., error) print("mine") require("hh").sleep(600)'
    local project <close> = Project.new({ ["first.lua"] = source })
    local first <close> = project:start({ "run", "first.lua", key })
    assert.equal("mine", first.stdout:line(100))
    queue(3)
    first:kill("sigkill")
    first:wait()
    for count = 1, 3 do
      wait("the next", function()
        return through[count]
      end)
      assert.same({ count, true }, { #through, through[count].holder ~= nil })
      through[count]:close()
    end
  end)
end)
