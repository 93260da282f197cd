-- What hh offers a harness, beside its `work`. Each function is described where it is defined.
local endings = require("hh.agent.endings")
local modules = require("hh.modules")
local outcomes = require("hh.agent.outcomes")
local paths = require("hh.util.paths")
local summarize = require("hh.agent.report.summarize")
local unattended = require("hh.agent.unattended")

return {
  NODE = { name = "node", title = "Node.js", fetch = paths.shipped("tools/fetch-node.sh") }, ---@type hh.Program
  config_file = modules.config_file,
  shell_wrapper = unattended.shell,
  spoiling = endings.objection,
  summarize = summarize,
  tail = outcomes.tail,
  exit_outcome = outcomes.of_exit,
  task_outcome = outcomes.of_task,
}
