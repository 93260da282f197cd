-- `room.previews`: ports in the sandbox that members may open, in a browser or through `ssh -L`.

---@param previews hh.Previews
---@return hh.PreviewsHandle
return function(previews)
  ---@class hh.PreviewsHandle
  local handle = {}

  ---Shares a port, until `unshare` or the room's end.
  ---@param port integer
  ---@return boolean? ok
  ---@return string? problem
  function handle:share(port)
    assert(math.type(port) == "integer" and port > 0 and port <= 65535, "a port is a whole number from 1 to 65535")
    return previews:share(port)
  end

  ---Ends a preview, with its links and connections.
  ---@param port integer
  ---@return boolean shared whether it was
  function handle:unshare(port)
    return previews:unshare(port)
  end

  ---A member's own link to each preview. It works until they leave, so show it to nobody else.
  ---@param member hh.Member
  ---@return { port: integer, url: string, is_local: boolean, caveat?: string }[] links `caveat` says who cannot open one
  function handle:links(member)
    return previews:links(member)
  end

  return handle
end
