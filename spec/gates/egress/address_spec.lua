local address = require("hh.gates.egress.address")
local uv = require("luv")

describe("an address", function()
  for class, all in pairs({
    public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 "
      .. "2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::1",
    loopback = "127.0.0.1 127.255.255.254 ::1 0:0:0:0:0:0:0:1 ::ffff:127.0.0.1 ::FFFF:7f00:1 64:ff9b::7f00:1",
    private = "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.1 fc00::1 fdff::1 2002:c0a8:101::",
    ["link-local"] = "169.254.0.1 169.254.255.255 fe80::1 febf::1 ::ffff:169.254.1.1",
    reserved = "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 198.19.0.1 203.0.113.9 :: ::127.0.0.1 ff02::1 "
      .. "2001::1 2001:db8::1 64:ff9b:1::1 nonsense",
  }) do
    it("can be " .. class, function()
      for written in all:gmatch("%S+") do
        assert.equal(class, address.class(written), written)
      end
    end)
  end

  it("is not public when it is this machine's own", function()
    local interfaces = stub(uv, "interface_addresses", { eth0 = { { ip = "1.1.1.1" } } })
    local classes = { address.class("1.1.1.1"), (address.class("1.1.1.2")) }
    interfaces:revert()
    assert.same({ "local", "public" }, classes)
  end)

  it("has one spelling", function()
    for written, usual in pairs({
      ["2001:0DB8:0:0:1:0:0:1"] = "2001:db8::1:0:0:1",
      ["1:0:0:2:0:0:0:3"] = "1:0:0:2::3",
      ["1:0:2:3:4:5:6:7"] = "1:0:2:3:4:5:6:7",
      ["10:0:0:0:0:0:0:0"] = "10::",
      ["0::0"] = "::",
      ["::ffff:102:304"] = "1.2.3.4",
    }) do
      assert.equal(usual, address.canonical(written))
    end
  end)

  it("is refused in the spellings on which programs disagree", function()
    for written in
      (
        "127.1 010.0.0.1 0x7f.0.0.1 2130706433 1.2.3.256 1.2.3.4. 1::2::3 ::: :1 1:2:3:4:5:6:7 "
        .. "1:2:3:4::5:6:7:8 12345:: fe80::1%eth0 ::1.2.3 ::ffff:01.2.3.4 1.2.3.4\0x"
      ):gmatch("%S+")
    do
      assert.is_nil(address.canonical(written), written)
    end
  end)
end)
