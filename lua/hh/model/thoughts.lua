-- Separates thinking that a model wraps in tags from its prose, however the stream splits the tags.
-- stylua: ignore
local TAGS = {
  "<think>", "<thinking>", "<thought>", "<reasoning>",
  "</think>", "</thinking>", "</thought>", "</reasoning>",
}
local LONGEST = #"</reasoning>"

---@class hh.Thoughts
---@field private held string the start of what may be a tag
---@field private closing? string the tag that ends the thought we are in
---@field private emit fun(kind: "text"|"thinking"|"retract", piece: string)
local Thoughts = {}
Thoughts.__index = Thoughts

---@param emit fun(kind: "text"|"thinking"|"retract", piece: string) "retract": the prose so far was thinking
---@return hh.Thoughts
function Thoughts.new(emit)
  return setmetatable({ held = "", emit = emit }, Thoughts)
end

---@private
---@param piece string
function Thoughts:give(piece)
  if piece ~= "" then
    self.emit(self.closing and "thinking" or "text", piece)
  end
end

---@private
---@param start string from a "<" on
---@return string? tag that it starts with
---@return boolean? undecided more input may make it one
function Thoughts:tag_at(start)
  local undecided
  for _, tag in ipairs(self.closing and { self.closing } or TAGS) do
    if start:sub(1, #tag) == tag then
      return tag
    end
    undecided = undecided or tag:sub(1, #start) == start
  end
  return nil, undecided
end

---@private
---@param tag string
function Thoughts:pass(tag)
  if tag:sub(2, 2) ~= "/" then
    self.closing = "</" .. tag:sub(2)
  elseif self.closing then
    self.closing = nil
  else
    self.emit("retract", "") -- some chat templates open the thought themselves, so only its end arrives
  end
end

---@param delta string
function Thoughts:feed(delta)
  local input, given, from = self.held .. delta, 1, 1
  self.held = ""
  while true do
    local at = input:find("<", from, true)
    if not at then
      return self:give(input:sub(given))
    end
    from = at + 1
    local tag, undecided
    if at + LONGEST > #input or input:find("^</?%l+>", at) then
      tag, undecided = self:tag_at(input:sub(at, at + LONGEST))
    end
    if tag or undecided then
      self:give(input:sub(given, at - 1))
    end
    if undecided then
      self.held = input:sub(at)
      return
    elseif tag then
      self:pass(tag)
      given = at + #tag
    end
  end
end

---@return boolean whether a thought is open
function Thoughts:inside()
  return self.closing ~= nil
end

---The reply has ended.
function Thoughts:flush()
  self:give(self.held)
  self.held, self.closing = "", nil
end

return Thoughts
