-- `hh check`: validates what users write, without opening a room.
local check = require("hh.doctor.files")
local tables = require("hh.util.tables")

---@type hh.Subcommand
return {
  summary = "Validate room files, policies, plugins, modules, models.toml, hosts.toml and sandbox-tools.json.",

  define = function(command)
    command:argument("file", "The files; those in your config folder by default."):args("*")
  end,

  run = function(options)
    local failed, said = false, {}
    for _, file in ipairs(options.file[1] and tables.map(options.file, check.file) or check.config_folder()) do
      if file.problems then
        failed = true
        io.stderr:write(file.problems, "\n")
      elseif file.found then
        print(("%s: ok, %s"):format(file.path, file.found))
      end
      for _, warning in ipairs(file.warnings) do
        io.stderr:write(said[warning] and "" or ("warning: %s\n"):format(warning))
        said[warning] = true
      end
    end
    return failed and 1 or 0
  end,
}
