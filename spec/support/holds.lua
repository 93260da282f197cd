-- Given what runs a script in a sandbox, gives a function that waits until a file there has these contents.
local wait = require("spec.support.wait")

return function(sh, seconds)
  return function(file, contents)
    wait(file, function()
      local found = sh(("cat %s 2>&1 || true"):format(file))
      return found == contents, found
    end, seconds)
  end
end
