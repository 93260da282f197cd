#!/usr/bin/env bash
# Prints the path of the pinned opencode binary in hh's cache, fetching and verifying it the first time.
#
#   tools/fetch-opencode.sh [--cached]
source "$(dirname "$0")/agent-lib.sh"

version=1.19.5
declare -A package=([x64]=opencode-linux-x64-baseline [arm64]=opencode-linux-arm64) sha256=(
  [x64]=2249989386aab6b4055d0e8b79fa09874e715c3b15805728543211514b872d88
  [arm64]=ba14f4ce5c8fe567a00bac1c50aafe7eda6e1de7aa37964994c66148a28d529a
)

fill() {
  take "${package[$cpu]}@$version" "${sha256[$cpu]}" bin/opencode opencode
  # One of its two config loaders runs a project's plugins whatever the settings say. This empties that loader's
  # list of project files, in as many bytes.
  replace opencode 'targets:\[".opencode",\.\.\..\.toReversed()\]' 'targets:[                             ]'
}

provide opencode opencode "$@"
