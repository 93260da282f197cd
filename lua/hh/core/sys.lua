---@meta hh.core.sys
-- csrc/sys.c: the few system and library calls that luv lacks.

---@class hh.core.sys
---@field version string hh's
local sys = {}

---Sets what gets the errors of event callbacks.
---@param handler fun(trace: string)
function sys.on_error(handler) end

---Takes an exclusive lock that lasts until the descriptor is closed or hh dies.
---@param fd integer
---@return true?
---@return string? problem
---@return string? code
function sys.try_lock(fd) end

---Copies a descriptor: in place of `onto`, or else to a new one that no child inherits.
---@param fd integer
---@param onto? integer
---@return integer? fd
---@return string? problem
function sys.dup(fd, onto) end

---Leaves the terminal's session, so that neither its keys nor its hang-up signal this process.
---@return true?
---@return string? problem
function sys.new_session() end

---@param bytes string
---@return string
function sys.base64(bytes) end

---@param text string
---@return string? bytes nil if the text is not base64
function sys.unbase64(text) end

---@param bytes string
---@return string digest 32 raw bytes
function sys.sha256(bytes) end

---Compares in a time that does not depend on the content.
---@param a string
---@param b string
---@return boolean
function sys.same_secret(a, b) end

---The text without case, accents, width variants or invisible characters.
---@param text string
---@return string? folded nil if the text is not UTF-8
function sys.fold(text) end

---@param codepoint integer
---@return string category Unicode's, such as "Lu"
function sys.category(codepoint) end

---Takes only the plain forms: resolvers read "010.1" and "0x7f.1" in ways of their own.
---@param text string
---@return string? bytes 4 or 16; nil if the text is no IP address
function sys.parse_ip(text) end

---@param bytes string 4 or 16
---@return string text in the usual spelling (RFC 5952)
function sys.format_ip(bytes) end

return sys
