-- What each of the room's frames does to a screen.
local Overview = require("hh.ui.overlays.overview")
local Picker = require("hh.ui.overlays.picker")
local Review = require("hh.ui.overlays.review")
local tables = require("hh.util.tables")

local YES_OR_NO = { { "y", "yes" }, { "n", "no" } }
local CHAT_ONLY = { message = true, notice = true, roster = true, terminals = true }

---@type table<string, fun(session: hh.ui.Session, frame: table)> by the frame's kind
local on = {}

function on.message(session, frame)
  session.chat:date(frame.ts)
  if not (frame.task and session.tries:take(frame)) then
    session.work:hide_live(frame.task)
    session.chat:add(frame)
    if frame.style == "output" and frame.task then
      session.chat:fold(frame.task, session:key("unfold", "chat"))
    end
    session.work:show_live(frame.task)
  end
end

function on.notice(session, frame)
  session.chat:date(frame.ts)
  session.chat:add(frame)
  if frame.tries then
    session.chat:add({ style = "tool", text = session:key("tries", "chat") .. " opens them, to read, merge or drop." })
  elseif frame.actions and frame.actions[1] then
    session.offers:add(frame)
  end
  if frame.undone == false then
    session.tries:note_merge(frame.task)
  end
  local review = session.overlay
  if frame.undone ~= nil and getmetatable(review) == Review and review then
    review:reload(frame.task)
  end
end

function on.result(session, frame)
  if frame.text ~= "" then
    local tip = frame.invite and ("\n%s shows this as plain text, for copying."):format(session:key("copy"))
    local entry = { level = frame.ok and "reply" or "error", text = frame.text .. (tip or "") }
    session.chat:add(entry)
    -- Only a reply that comes at once may cover the screen.
    local hidden = session.zoom == "shell" or session.chat:overflows()
    if hidden and session.sending and not session.driving and not session.overlay then
      session.overlay = Picker.page("reply", entry.text)
    end
  end
  local shell = session.pane.shell
  local is_free = session.editor:empty() and not session.displaced
  if frame.term == shell.name and not shell.command and is_free and session:may_drive() then
    session:drive() -- they have just opened it
  end
  local on_result = session.pending[frame.id]
  session.pending[frame.id] = nil
  if on_result then
    on_result(frame.ok, frame.text)
  end
end

function on.roster(session, frame)
  session.roster.members = frame.members
end

function on.acl(session, frame)
  local had = tables.find(session.roster.acl.drivers, session.name)
  session.roster.acl = frame
  if not had and tables.find(frame.drivers, session.name) and not session.asking then
    session:tell("reply", ("You have drive. Press %s to type in the shell."):format(session:key("drive")))
  end
end

function on.terminals(session, frame)
  session.tabs.list, session.tabs.hands = frame.list, frame.hands
end

function on.view(session, frame)
  local shell = session.terminals:get(frame.term) or session.views.blank
  session.tabs.view = frame
  if frame.overview and not session.overview then
    session.overview = Overview.new(session.tabs)
    session.overlay, session.driving = session.overview, false
  elseif session.overview and not frame.overview then
    if session.overlay == session.overview then
      session.overlay = nil
    end
    session.overview = nil
  end
  if shell ~= session.pane.shell then
    session:show(shell, frame.by)
  end
end

function on.overview(session, frame)
  for _, tile in ipairs(session.overview and frame.tiles or {}) do
    session.overview.lines[tile.term] = tile.lines
  end
end

function on.offer(session, frame)
  session.clipboard:offer(frame)
end

function on.copy(session, frame)
  session.clipboard:write(frame.text)
end

function on.status(session, frame)
  session.status = frame
end

function on.event(session, frame)
  session.work:on_event(frame)
  if not session.tries:take(frame) and frame.kind == "start" then
    session.divider:widen_chat()
  end
end

function on.state(session, frame)
  session.work:on_state(frame)
  session.tries:take(frame)
end

function on.tries(session, frame)
  session.tries:set(frame.list)
end

function on.comments(session, frame)
  session.comments[frame.task] = frame.list[1] and frame.list
end

function on.done(session, frame)
  session.work:finish(frame.task)
  session.prompt:withdraw("stop " .. frame.task)
end

function on.ask(session, frame)
  session:leave_plain()
  local more = tables.map(frame.choices or {}, function(choice)
    return { choice.key, choice.label }
  end)
  session.prompt:add({
    id = frame.id,
    text = (frame.approvals and ("%d people must agree. "):format(frame.approvals) or "") .. frame.text,
    secret = frame.secret,
    diff = frame.diff,
    choices = tables.join(YES_OR_NO, more),
    answer = function(key, text)
      local yes = key ~= "n"
      session.client:send({
        _room = "answer",
        id = frame.id,
        yes = yes,
        choice = yes and key ~= "y" and key or nil,
        text = frame.secret and yes and text or nil,
      })
    end,
  }, session.sending)
end

function on.settled(session, frame)
  session.prompt:withdraw(frame.id)
  session.bell:withdraw(frame.id)
end

function on.attention(session, frame)
  session.bell:call(frame)
end

function on.pick(session, frame)
  local review = session.overlay
  if frame.files and getmetatable(review) == Review and review and review.task == frame.task then
    review:update(frame)
  elseif not (frame.files and session.reloading > 0) then -- or else the review that asked for it has closed
    session.overlay, session.driving = frame.files and Review.new(session, frame) or Picker.new(frame), false
  end
end

function on.quit(session)
  session:quit()
end

function on.detach(session)
  session.scope:cancel()
end

function on.outcome(session, frame)
  session.outcome = frame.text
end

function on.bye(session, frame)
  session.farewell = frame.text .. (session.outcome and "\n" .. session.outcome or "")
  session.scope:cancel()
end

---@param session hh.ui.Session
---@param frame table
return function(session, frame)
  local kind = frame._chat or frame._room or frame._sbx or frame._perm or frame._ai
  local handler = on[kind]
  if CHAT_ONLY[kind] then
    handler(session, frame)
    session[session.overlay and "changed" or "chat_changed"](session) -- an overlay may show a try's steps
  elseif handler then
    handler(session, frame)
    if session.driving and not session:may_drive() then
      session.driving, session.lost_keyboard = false, true
    end
    session:changed()
  end
end
