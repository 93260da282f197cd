-- What hh offers a harness, beside its `work`. Each function is described where it is defined.
local modules = require("hh.modules")
local outcomes = require("hh.agent.outcomes")
local summarize = require("hh.agent.report.summarize")
local unattended = require("hh.agent.unattended")

return {
  config_file = modules.config_file,
  shell_wrapper = unattended.shell,
  summarize = summarize,
  tail = outcomes.tail,
  exit_outcome = outcomes.of_exit,
  task_outcome = outcomes.of_task,
}
