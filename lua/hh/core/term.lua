---@meta hh.core.term
-- csrc/term/: the terminal model, the painter and the key decoder. Rows and columns count from 1.

---@class hh.core.Modes
---@field alternate boolean
---@field busy boolean a shell has marked the start of a command with OSC 133, and no prompt since
---@field jobs boolean its last mark said that it has jobs in the background
---@field cursor boolean whether it is visible
---@field shape integer of the cursor, as in DECSCUSR
---@field application_cursor boolean
---@field application_keypad boolean
---@field paste boolean bracketed
---@field focus boolean
---@field mouse integer 0, 1000, 1002 or 1003
---@field sgr_mouse boolean
---@field kitty_keys boolean the program wants keys in kitty's form
---@field other_keys integer xterm's modifyOtherKeys: 0, 1 or 2

---A terminal that is fed a program's output, or a canvas that is drawn on. Rows from 0 down are
---its scrollback.
---@class hh.core.Screen
---@field feed fun(self, bytes: string): string?, string?, boolean? the reply to the program's queries; the
---base64 of its last copy, and whether that was cut short
---@field copy fun(self): hh.core.Screen its text and cursor as they are now
---@field colours fun(self, foreground: integer, background: integer) as 0xrrggbb, for programs that ask
---@field line fun(self, row: integer): string, boolean its text, and whether that goes on in the next row
---@field resize fun(self, rows: integer, cols: integer) rewraps the text
---@field reset fun(self) clears the screen and every mode; the scrollback stays
---@field size fun(self): integer, integer rows and columns
---@field cursor fun(self): integer, integer, boolean its row and column, and whether it is visible
---@field scrollback fun(self): integer, integer the lines kept, and how many ever scrolled off
---@field page fun(self): integer goes up whenever the program clears the screen or switches to the other
---@field text fun(self, scrollback?: boolean): string the rows, right-trimmed and joined by newlines
---@field cell fun(self, row: integer, col: integer): string, integer its text and style
---@field modes fun(self): hh.core.Modes
---@field close fun(self)
local Screen = {} -- luacheck: ignore 241

---Draws text, leaving out control characters.
---@param row integer
---@param col integer
---@param text string
---@param style? integer
---@param limit? integer columns
---@return integer col the one after the text
function Screen:put(row, col, text, style, limit) end

---@param row integer
---@param col integer
---@param rows integer
---@param cols integer
---@param style? integer
function Screen:fill(row, col, rows, cols, style) end

---Copies from another screen. Rows that have not changed since the last copy cost nothing, so fill
---the area first if it or `from_col` has moved.
---@param row integer
---@param col integer
---@param rows integer
---@param cols integer
---@param from hh.core.Screen
---@param from_row integer
---@param from_col integer
function Screen:blit(row, col, rows, cols, from, from_row, from_col) end

---Places a canvas's cursor, or hides it, and sets its input modes: bracketed paste, mouse reports,
---and whatever else `like` has.
---@param row? integer
---@param col? integer
---@param like? hh.core.Screen
function Screen:point(row, col, like) end

---@class hh.core.Painter
---@field paint fun(self, screen: hh.core.Screen): string what brings a terminal of that size up to date
---@field history fun(self, screen: hh.core.Screen): string fills a fresh terminal with the scrollback, then the screen
---@field forget fun(self) makes the next paint cover everything, as the first does
---@field close fun(self)

local term = {}

---Sizes are clamped to 500 rows, 1000 columns and 100000 lines of scrollback.
---@param rows integer
---@param cols integer
---@param scrollback? integer lines
---@return hh.core.Screen
function term.screen(rows, cols, scrollback) end

---@param colours? integer 0, 16 or 256; true colour by default
---@return hh.core.Painter
function term.painter(colours) end

---@class hh.core.Look
---@field fg? integer|string 0 to 255, or "#rrggbb"
---@field bg? integer|string
---@field bold? boolean
---@field dim? boolean
---@field italic? boolean
---@field underline? boolean
---@field blink? boolean
---@field reverse? boolean
---@field hidden? boolean
---@field strike? boolean

---@param look hh.core.Look
---@return integer style 0 is plain
function term.style(look) end

---@param text string
---@return integer columns
function term.width(text) end

---The longest piece of the text, from byte `start` on, that fits.
---@param text string
---@param columns integer
---@param start? integer
---@return string piece
---@return integer width
function term.fit(text, columns, start) end

---Decodes one key, or a run of text. The names are listed in csrc/term/keys.h.
---@param bytes string
---@param start? integer
---@param final? boolean no more is coming, so a lone ESC is the Escape key
---@return string? name nil at the end, or before an unfinished sequence
---@return string raw its bytes
---@return integer button of a mouse report
---@return integer row
---@return integer col
function term.key(bytes, start, final) end

return term
