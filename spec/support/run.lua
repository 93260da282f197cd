-- Runs busted inside hh, so that specs can wait: `hh run spec/support/run.lua [busted's arguments]`.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local uv = require("luv")

package.path = paths.shipped("?.lua;") .. paths.shipped("?/init.lua;") .. package.path

-- Specs never see the user's own config, keys or rooms. The cache (Goose, images) is shared.
local home <close> = fs.scratch()
uv.os_setenv("XDG_CONFIG_HOME", home.path .. "/config")
uv.os_setenv("XDG_STATE_HOME", home.path .. "/state")
uv.os_setenv("DOCKER_HOST", "unix://" .. home.path .. "/no-docker.sock") -- nor the machine's own Docker
if not os.getenv("HH_BACKEND") then -- nor the user's clusters, unless a backend of theirs is on trial
  uv.os_setenv("KUBECONFIG", home.path .. "/no-kubeconfig")
end
if uv.getuid() == 0 then
  uv.os_setenv("XDG_RUNTIME_DIR", assert(fs.mkdir(home.path .. "/run")))
else -- rootless Podman keeps its state there, and its images here
  uv.fs_symlink(paths.parent(paths.data()) .. "/containers", assert(fs.mkdir(home.path .. "/data")) .. "/containers")
end
uv.os_setenv("XDG_DATA_HOME", home.path .. "/data")
for _, name in ipairs({ "OLLAMA_HOST", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "HH_PASSWORD" }) do
  uv.os_unsetenv(name)
end

if not os.getenv("HH_CONDA") then
  table.insert(arg, 1, "--exclude-tags=conda")
end
table.insert(arg, 1, "--no-auto-insulate")
table.insert(arg, 1, "--helper=" .. paths.shipped("spec/support/leaks.lua"))
table.insert(arg, 1, "--output=" .. paths.shipped("spec/support/report.lua"))
require("busted.runner")({ standalone = false })
