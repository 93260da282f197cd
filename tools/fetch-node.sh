#!/usr/bin/env bash
# Prints the path of the pinned Node.js that runs the adapters of Claude Code and Codex, fetching and verifying it
# the first time.
#
#   tools/fetch-node.sh [--cached]
source "$(dirname "$0")/agent-lib.sh"

declare -A sha256=(
  [x64]=07ebc87361493759de7fe96cffa882d47ac62570085e912c6e6bda3ac66a7411
  [arm64]=8958ec916c5bdc12d604382e044aaae76c174ce5bf4daf7774f09790f211dcca
)

fill() {
  take "node-linux-$cpu@22.24.0" "${sha256[$cpu]}" bin/node node
}

provide node node "$@"
