-- A room as code. Every key is optional, and paths are relative to this file.
-- `hh check room.lua` validates it, and `hh room.lua` opens it. All the keys: docs/rooms.md.

---@type hh.RoomFile
return {
  version = 1,
  -- name = "study",             -- for hh attach and hh stop; the project's folder by default
  -- owner = "alice",            -- your login by default
  -- listen = "0.0.0.0:4173",    -- only this machine can join by default; or use /invite lan
  -- web = "127.0.0.1:4174",     -- a door for browsers, from the start; or use /invite web
  -- greeting = "Welcome!",
  -- policy = "policy.lua",
  -- models = "models.toml",
  -- members = { bob = { keys = { "ssh-ed25519 AAAA…" }, drive = true } },

  sandbox = {
    backend = "podman",
    -- image = "hh-base",        -- Debian, built on this machine; Kali by default
    -- allow = { "@pypi", "example.org", "*.example.net" },
    -- packages = { "build-essential" },
    -- build = "Dockerfile",     -- or a devcontainer.json, in place of image
  },

  agents = {
    -- The model that you chose, or else Ollama, once it answers.
    -- Until then a rehearsal, which runs only a task such as `!$ ls`, as a shell command.
    oracle = { fallback = "rehearsal" },
  },
}
