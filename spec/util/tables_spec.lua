local tables = require("hh.util.tables")

describe("tables", function()
  it("finds the first item that is wanted, or none", function()
    local function is_even(number)
      return number % 2 == 0
    end
    assert.equal(4, tables.first({ 1, 4, 6 }, is_even))
    assert.is_nil(tables.first({ 1, 3 }, is_even))
  end)

  it("looks an item up by one of its fields", function()
    local list = { { id = 1 }, { id = 2, first = true }, { id = 2 } }
    assert.equal(list[2], tables.lookup(list, "id", 2))
    assert.is_nil(tables.lookup(list, "id", 3))
  end)

  it("lists a map's values in the order of their keys", function()
    assert.same({ 3, 1, 2 }, tables.values({ b = 1, c = 2, a = 3 }))
  end)

  it("leaves some items out of a list, and keeps the order of the rest", function()
    assert.same({ "c", "a", "c" }, tables.except({ "c", "b", "a", "c", "b" }, { "b", "z" }))
  end)

  it("picks the named fields that a table has, false ones too", function()
    assert.same({ a = 1, b = false }, tables.pick({ a = 1, b = false, c = 3 }, { "a", "b", "z" }))
  end)

  it("takes the start of a list, however short that is", function()
    assert.same({ { 1, 2 }, { 1 } }, { tables.head({ 1, 2, 3 }, 2), tables.head({ 1 }, 2) })
  end)

  it("counts keys of any type", function()
    assert.equal(3, tables.size({ "first", name = false, [print] = 1 }))
  end)
end)
