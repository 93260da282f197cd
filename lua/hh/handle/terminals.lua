-- `room.terminals`: opening and closing terminals, and what each screen shows. Whether a member may open
-- or close one is for the caller to ask; who views and types is always put to the policy.
local options = require("hh.util.options")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---As in the `terminals` frame.
---@class hh.TerminalFacts
---@field name string
---@field owner? string
---@field command? string
---@field code? integer with which its command has ended
---@field root? true
---@field rows integer
---@field cols integer
---@field typist? string
---@field viewers string[]

local NO_SCREEN = "this connection has no screen"

---@param registry hh.Terminals
---@param views hh.Views
---@param shells hh.Shells
---@return hh.TerminalsHandle
return function(registry, views, shells)
  ---@class hh.TerminalsHandle
  local terminals = {}

  ---@param name string
  ---@return nil
  ---@return string
  local function no_such(name)
    return nil, ("there is no terminal %s"):format(text.brief(name, 40))
  end

  ---@return hh.TerminalFacts[] oldest first
  function terminals:list()
    return tables.map(views:frame().list, tables.merge)
  end

  ---@param name string
  ---@return hh.TerminalFacts?
  function terminals:get(name)
    return tables.first(self:list(), function(terminal)
      return terminal.name == name
    end)
  end

  ---Opens a shared terminal, and returns once one can type. A shell's closes when it exits; a command's stays.
  ---@param name string
  ---@param given? hh.OpenOptions
  ---@return boolean? ok
  ---@return string? problem
  function terminals:open(name, given)
    options.check(given, { "command", "user", "by", "size", "on_close" }, "open")
    local terminal, problem = shells:open(tables.merge(given, { name = name }))
    return terminal and true, problem
  end

  ---@param name string a member's
  ---@return string the name that their own terminal has, or would have
  function terminals:name_for(name)
    return shells:name_for(name)
  end

  ---Opens a member's own shell, unless it is open.
  ---@param member hh.Member
  ---@return string? name
  ---@return string? problem
  function terminals:open_own(member)
    local terminal, problem = shells:own(member)
    return terminal and terminal.name, problem
  end

  ---Closes a terminal, and waits until what was started in it has ended.
  ---@param name string
  ---@param by? string
  ---@return boolean? ok
  ---@return string? problem
  function terminals:close(name, by)
    local terminal = registry:get(name)
    if not terminal then
      return no_such(name)
    elseif terminal == registry.main then
      return nil, "main stays open"
    end
    shells:shut(terminal, by)
    return true
  end

  ---@param client hh.Client
  ---@return string? name of the terminal that it shows, if it has ever chosen one
  function terminals:viewed(client)
    local view = views:of(client)
    return view and view.chosen and view.terminal.name or nil
  end

  ---Does what a `watch` frame from this client would.
  ---@param client hh.Client
  ---@param wanted { term?: string, follow?: string, overview?: boolean }
  ---@return boolean? ok
  ---@return string? problem
  function terminals:watch(client, wanted)
    if not views:of(client) then
      return nil, NO_SCREEN
    end
    local problem = client.room.routes._sbx.watch(client, wanted)
    return not problem or nil, problem
  end

  ---Gives a client the keyboard of the terminal that it shows, even in the middle of someone's line.
  ---@param client hh.Client
  ---@return boolean? ok
  ---@return string? problem
  function terminals:take(client)
    local view = views:of(client)
    if not view then
      return nil, NO_SCREEN
    end
    local problem = registry:take(client, view.terminal)
    return not problem or nil, problem
  end

  ---Turns every screen to one terminal or, with no name, back to where each was.
  ---@param name string?
  ---@param by string
  ---@return boolean? ok
  ---@return string? problem
  function terminals:show_all(name, by)
    if name and not registry:get(name) then
      return no_such(name)
    end
    views:show_all(registry:get(name), by)
    return true
  end

  ---@return string[] those whose hand is up, the first to raise it first
  function terminals:hands()
    return tables.join(views.hands)
  end

  ---@param name string a member's
  ---@param raised boolean
  ---@return boolean changed
  function terminals:raise(name, raised)
    return views:raise(name, raised)
  end

  return terminals
end
