-- `room.previews`: ports in the sandbox that members may open, in a browser or through `ssh -L`.

---@param house hh.House
return function(house)
  local verb = house.room.verbs:group("previews", house.previews)

  verb("share", {
    summary = "Shares a port, until `unshare` or the room's end.",
    args = { "port: port", "try?: task -- whose fork it is in" },
    returns = "ok?: boolean",
  })
  verb("unshare", {
    command = "sbx unshare",
    summary = "End a preview, with its links and connections.",
    privileged = true,
    browser = true,
    direct = true,
    args = { "port: port", "try?: task" },
    returns = "was_shared: boolean",
    reply = function(call, was_shared)
      if not was_shared then
        return nil, call.usage .. ", for a port that /sbx share lists."
      end
      call.room:notice("info", ("%s stopped sharing port %d."):format(call.by, call.values.port))
    end,
  })
  verb("links", {
    summary = "A member's own link to each preview. It works until they leave, so show it to nobody else.",
    line = "/sbx share",
    direct = true,
    args = { "member: hh.Member" },
    returns = "links: { port: integer, try?: integer, url: string, is_local: boolean, caveat?: string }[] -- `caveat` says who cannot open one",
  })
end
