-- busted's output: a line for each file, each failure in full, and `N passed, N failed`.
return function()
  local busted = require("busted")
  local fiber = require("hh.async.fiber")
  local handler = require("busted.outputHandlers.base")()
  local started, passed

  busted.subscribe({ "file", "start" }, function()
    started, passed = fiber.now(), handler.successesCount
    return nil, true
  end)

  busted.subscribe({ "file", "end" }, function(file)
    print(("%-52s %4d ok %6.1f s"):format(file.name, handler.successesCount - passed, fiber.now() - started))
    return nil, true
  end)

  busted.subscribe({ "suite", "end" }, function()
    local failed = 0
    -- A pending spec is a skipped one, and nothing is skipped in silence.
    for _, list in ipairs({ handler.failures, handler.errors, handler.pendings }) do
      for _, failure in ipairs(list) do
        failed = failed + 1
        print(("\nFAILED: %s\n%s"):format(failure.name, tostring(failure.message)))
        print(list == handler.errors and failure.trace and failure.trace.traceback or "")
      end
    end
    if os.getenv("HH_LEFT_OUT") then
      print(os.getenv("HH_LEFT_OUT"))
    end
    print(("%d passed, %d failed"):format(handler.successesCount, failed))
    if failed > 0 then
      os.exit(1)
    end
    return nil, true
  end)

  return handler
end
