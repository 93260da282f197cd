-- Helpers for text: suggestions, safe excerpts, sizes, durations and random tokens.
local sys = require("hh.core.sys")
local term = require("hh.core.term")
local throttle = require("hh.core.throttle")
local uv = require("luv")

local LISTED = 5

local text = {}

---Edits between two words, counting a swap of neighbours as one.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local older, above = {}, {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local substitution = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + substitution)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], older[j - 2] + 1)
      end
    end
    older, above = above, row
  end
  return above[#b]
end

---@param word string
---@param known string[]
---@return string? nearest
---@return number edits
function text.nearest(word, known)
  local best, least = nil, math.huge
  word = word:sub(1, 64):lower()
  for _, candidate in ipairs(known) do
    local is_prefix = #word > 1 and candidate:sub(1, #word) == word
    local edits = is_prefix and 1 or distance(word, candidate:lower())
    if edits < least then
      best, least = candidate, edits
    end
  end
  return best, least
end

---" Did you mean X?", or nothing when no known word is close.
---@param word string
---@param known string[]
---@param prefix? string put before the suggestion, such as "/"
---@return string
function text.suggest(word, known, prefix)
  local best, edits = text.nearest(word, known)
  if edits > math.max(1, #word // 2) then
    return ""
  end
  return (" Did you mean %s%s?"):format(prefix or "", best)
end

---@param value string
---@return string
function text.trim(value)
  local first = value:find("%S")
  return first and value:match(".*%S", first) or ""
end

---All that a pattern finds, such as the lines for "[^\n]+". Missing text has none.
---@param value string?
---@param pattern string with one capture, or none
---@return string[]
function text.matches(value, pattern)
  local found = {}
  for match in (value or ""):gmatch(pattern) do
    found[#found + 1] = match
  end
  return found
end

---@param value string
---@param patterns string[]
---@return boolean whether any of them is found in it
function text.fits(value, patterns)
  for _, pattern in ipairs(patterns) do
    if value:find(pattern) then
      return true
    end
  end
  return false
end

---Text as any editor saves it, without a byte-order mark, and with "\n" for line ends.
---@param bytes string
---@return string
function text.decode(bytes)
  return (bytes:gsub("^\u{feff}", ""):gsub("\r\n", "\n"))
end

---Whether it is letters, digits, hyphens and underscores, and starts with a letter or digit.
---@param value string
---@param longest integer
---@return boolean
function text.is_label(value, longest)
  return #value <= longest and value:find("^%w[%w_-]*$") ~= nil
end

---Untrusted text as one safe line of at most `limit` bytes, plus a mark where it was cut.
---@param value string
---@param limit integer
---@return string
function text.brief(value, limit)
  local start, dropped = throttle.cut(text.trim((throttle.clean(value):gsub("%s+", " "))), limit)
  return dropped > 0 and start .. "…" or start
end

---@param code integer
---@return boolean whether a screen would hide or drop it, or reorder the text around it
local function is_invisible(code)
  local category = sys.category(code)
  local is_selector = code >= 0xfe00 and code <= 0xfe0f or code >= 0xe0100 and code <= 0xe01ef
  local is_filler = sys.fold(utf8.char(code)) == "" and not category:find("^M")
  return category:find("^[CZ]") ~= nil or is_selector or is_filler
end

---Spells out each invisible character, as in <U+202E>, for text that someone must be able to trust.
---@param bytes string
---@param also? fun(character: string): boolean for more characters to spell out
---@return string
function text.visible(bytes, also)
  return (
    bytes:gsub("[^\t\n -~][\x80-\xbf]*", function(character)
      if utf8.len(character) ~= 1 then
        return ("<%02X>"):rep(#character):format(character:byte(1, -1))
      end
      local code = utf8.codepoint(character)
      if is_invisible(code) or also and also(character) then
        return ("<U+%04X>"):format(code)
      end
    end)
  )
end

---@param size string as a room file gives it, such as "4g"
---@return integer
function text.kilobytes(size)
  local amount, unit = size:lower():match("^(%d+)([kmg])$")
  return tonumber(amount) * ({ k = 1, m = 1 << 10, g = 1 << 20 })[unit]
end

---Text with its middle left out where it is longer than about `limit` bytes.
---@param value string
---@param limit integer
---@param already? integer bytes cut from its middle before
---@return string
function text.shorten(value, limit, already)
  if #value <= limit then
    return value
  end
  local half = limit // 2
  local start = throttle.cut(value, half)
  local ending = value:sub(-half):gsub("^[\x80-\xbf]+", "")
  local cut = #value - #start - #ending + (already or 0)
  return ("%s\n[… %s cut …]\n%s"):format(start, text.size(cut), ending)
end

---The last line that holds anything: where programs put the cause of a failure.
---@param output string
---@return string
function text.last_line(output)
  return text.trim(text.trim(output:sub(-2000)):reverse():match("^[^\r\n]*"):reverse())
end

---@param count integer
---@param noun string
---@return string
function text.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---The first few of some untrusted names, as in "a, b, c, d, e and 2 more".
---@param names string[]
---@param total? integer how many there are, if `names` has only the first
---@return string
function text.list(names, total)
  local shown = math.min(#names, LISTED)
  local more = (total or #names) - shown
  return text.brief(table.concat(names, ", ", 1, shown), 400) .. (more > 0 and (" and %d more"):format(more) or "")
end

---@param rows string[][]
---@return string[] lines in which the cells stand under each other, two spaces apart
function text.columns(rows)
  local widths, lines = {}, {}
  for _, cells in ipairs(rows) do
    for column, cell in ipairs(cells) do
      widths[column] = math.max(widths[column] or 0, term.width(cell))
    end
  end
  for row, cells in ipairs(rows) do
    lines[row] = ""
    for column, cell in ipairs(cells) do
      lines[row] = lines[row] .. cell .. (column < #cells and (" "):rep(widths[column] - term.width(cell) + 2) or "")
    end
  end
  return lines
end

---@param bytes number
---@return string
function text.size(bytes)
  for power, unit in ipairs({ "KiB", "MiB", "GiB" }) do
    if bytes >= 1024 and (bytes < 1024 ^ (power + 1) or unit == "GiB") then
      return (("%.1f %s"):format(bytes / 1024 ^ power, unit):gsub("%.0 ", " "))
    end
  end
  return text.count(math.floor(bytes), "byte")
end

---Two sizes for a refusal, in bytes where rounding would make them look equal.
---@param bytes integer
---@param limit integer
---@return string
---@return string
function text.sizes(bytes, limit)
  if text.size(bytes) == text.size(limit) then
    return text.count(bytes, "byte"), text.count(limit, "byte")
  end
  return text.size(bytes), text.size(limit)
end

---@param bytes integer
---@param total? integer which a file that grows may pass
---@return string such as "12 MiB of 80 MiB"
function text.copied(bytes, total)
  return text.size(bytes) .. (total and total >= bytes and " of " .. text.size(total) or " so far")
end

---@param amount number
---@return string in cents, or more finely for less than ten of them
function text.dollars(amount)
  return (amount < 0.1 and "$%.4f" or "$%.2f"):format(amount)
end

---Reads "90s", "10m" or "1.5h".
---@param value string
---@return number? seconds
function text.seconds(value)
  local amount, unit = value:match("^([%d.]+)([smh])$")
  local number = amount and tonumber(amount)
  return number and number * ({ s = 1, m = 60, h = 3600 })[unit]
end

---@param bytes string
---@return string
function text.hex(bytes)
  return (("%02x"):rep(#bytes):format(bytes:byte(1, -1)))
end

---Names some bytes by the start of their SHA-256.
---@param bytes string
---@param size? integer bytes of that; all 32 by default
---@return string hex
function text.digest(bytes, size)
  return text.hex(sys.sha256(bytes):sub(1, size))
end

---@param bytes integer of randomness
---@return string hex
function text.token(bytes)
  return text.hex(assert(uv.random(bytes, 0)) --[[@as string]])
end

---@param word string?
---@return integer? port if the word is a number from 1 to 65535
function text.port(word)
  local port = word and word:find("^%d+$") and math.tointeger(tonumber(word))
  return port and port > 0 and port <= 65535 and port or nil
end

return text
