-- `require("hh.backend")`: what hh offers to a backend. sandbox/backend.lua has the contract that one meets.
local ownership = require("hh.sandbox.ownership")
local places = require("hh.sandbox.places")

return {
  -- Whose a sandbox is, for `start` and `instances`.
  ownership = {
    adopt = ownership.adopt,
    handle = ownership.handle,
    machine = ownership.machine,
    state = ownership.state,
    stays_linked = ownership.stays_linked,
  },
  -- Where sandboxes were sent, for a backend that learns its `place` only at launch.
  places = { has = places.has, note = places.note, of = places.of },

  -- Images and the programs in them.
  build_context = require("hh.workspace.files.build_context"),
  cached_program = require("hh.sandbox.programs").cached,
  cached_programs = require("hh.sandbox.programs").all_cached,
  image_stamp = require("hh.sandbox.image.provision").stamp,
  pushed_image = require("hh.sandbox.image.pushed").find,

  -- Snapshots, and other large files on the host.
  download = require("hh.workspace.files.download"),
  claim_draft = require("hh.util.drafts").claim,
  snapshot_too_new = require("hh.sandbox.snapshots").too_new,

  -- Checking `sandbox.options`, and calling a function from among them.
  call_option = require("hh.util.usercode").call,
  schema = require("hh.util.schema"),

  -- Waiting for other fibers, and for other hh processes.
  Condition = require("hh.async.condition"),
  Lock = require("hh.util.lock"),
  Mutex = require("hh.async.mutex"),
}
