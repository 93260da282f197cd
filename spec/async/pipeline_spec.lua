local fs = require("hh.util.fs")
local pipeline = require("hh.async.pipeline")
local process = require("hh.async.process")

describe("a pipeline", function()
  local function carry(from, to)
    local folder <close> = fs.scratch()
    local sender <close> = assert(process.spawn({ "sh", "-c", from }))
    local receiver <close> = assert(process.spawn({ "sh", "-c", to }, { cwd = folder.path }))
    local problem = pipeline.carry(pipeline.watch(sender), pipeline.watch(receiver))
    return problem, (fs.read(folder.path .. "/whole"))
  end

  it("carries everything, and ends the receiver's input", function()
    assert.same({ nil, "3000000\n" }, { carry("head -c 3000000 /dev/zero", "wc -c >whole") })
  end)

  it("gives a sender's first complaint, and does not let a part pass for the whole", function()
    local sender = "echo part; printf 'first\\nsecond' >&2; exit 2"
    assert.same({ "first" }, { carry(sender, "cat >part && mv part whole") })
  end)

  it("gives a receiver's complaint, though it has no line end", function()
    assert.equal("full", (carry("yes", "printf full >&2; exit 1")))
  end)

  it("ends when the receiver leaves early without a complaint", function()
    assert.equal("the other end stopped reading", (carry("yes", "true")))
  end)
end)
