---@meta hh.core.ssh
-- csrc/ssh/: the server's end of an SSH connection. hh.doors.ssh.connection is the friendly face.

---@class hh.core.SshRequest
---@field type "auth"|"open"|"tunnel"|"window"|"env"|"shell"|"exec"|"subsystem"|"other"
---@field user string auth
---@field password? string auth
---@field key? string auth: a public key, in base64, whose signature was right
---@field offer? string auth: a public key that the client only asks about
---@field term? string window: set when it asks for a pty
---@field rows integer window
---@field cols integer window
---@field name string env
---@field value string env
---@field host string tunnel: where it would lead
---@field port integer tunnel
---@field channel integer the one that it is about; for open and tunnel, the number that a yes gives it
---@field command? string exec, subsystem

---@class hh.core.SshConnection
---@field next fun(self): hh.core.SshRequest? reads and writes what it can; a request needs a `reply`
---@field reply fun(self, yes: any)
---@field banner fun(self, text: string) shown to a client that is logging in
---@field read fun(self, channel: integer): string, boolean all that has arrived, and whether that was the end
---@field write fun(self, channel: integer, bytes: string, skip: integer, stderr?: boolean): integer how many it took
---@field ping fun(self): boolean sends a ping if the last one has been answered, and says whether it did
---@field heard fun(self): integer bytes from the client so far
---@field eof fun(self, channel: integer)
---@field exit fun(self, channel: integer, status: integer)
---@field drop fun(self, channel: integer) closes it. Once the client has too, `next` frees its number
---@field hung_up fun(self, channel: integer): boolean whether the client has closed it
---@field watch fun(self): true? sets the bell; nil once the connection has ended
---@field close fun(self, reason?: string) the client shows the reason

local ssh = {}

---@return string key a new private Ed25519 key, in OpenSSH's format
function ssh.generate() end

---@param private string
---@return string? base64 nil if that is no private key, or one with a passphrase
function ssh.public(private) end

---@param fd integer a connected, non-blocking socket, which stays the caller's
---@param host_key string private
---@return hh.core.SshConnection?
---@return any bell a descriptor that is readable when `next` has work; or else the problem
function ssh.accept(fd, host_key) end

return ssh
