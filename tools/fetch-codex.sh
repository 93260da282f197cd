#!/usr/bin/env bash
# Prints the folder of the pinned Codex and its ACP adapter in hh's cache, fetching and verifying them the first
# time. Both are under Apache-2.0.
#
#   tools/fetch-codex.sh [--cached]
source "$(dirname "$0")/agent-lib.sh"

declare -A sha256=(
  [x64]=59e1a39c26fefa79dc757aaaa0bdcb5416d68b0cb27f0f810b63f653c3709182
  [arm64]=bdc7e9f5645badfaac5af26f147e7c885bab95e98662c4d4d49fccffb0f90b1c
)

fill() {
  take @agentclientprotocol/codex-acp@2.14.1 405dabd67d753b37ebff047ec634ba8df9e603d2549351498d0557d32a42be1e . adapter
  take "@openai/codex@0.177.4-linux-$cpu" "${sha256[$cpu]}" "vendor/$(uname -m)-unknown-linux-musl" code
  rm -r code/codex-resources/voice
  # No mode of the adapter's asks before every command, though Codex can. This makes the mode that hh uses do so.
  replace adapter/dist/index.js '^    "never",$' '    "untrusted",'
}

provide codex "" "$@"
