-- One ssh connection's tries at logging in, each of which is put to the room's admission.

---@param admission hh.Admission
---@param address string
---@param most_tries integer
---@param admit fun(guest: hh.Guest, connection: hh.SshConnection)
---@return hh.Authenticate
return function(admission, address, most_tries, admit)
  local tries, done = 0, false
  return function(request, connection)
    if done then
      return false -- it was sent ahead, and must not change who this is
    end
    tries = tries + 1
    local key = request.key or request.offer
    local guest, refusal =
      admission:judge({ name = request.user, address = address, password = request.password, key = key })
    if guest and not request.offer then
      done = true
      admit(guest, connection)
    elseif refusal or tries >= most_tries then
      connection:reject(
        refusal or "Too many keys or passwords were tried. Name your key: -o IdentitiesOnly=yes -i FILE"
      )
    elseif request.password and admission:keys_of(request.user)[1] then
      connection:tell("That name needs its key. Use ssh -i FILE, or pick another name.")
    end
    return guest ~= nil
  end
end
