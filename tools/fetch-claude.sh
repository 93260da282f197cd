#!/usr/bin/env bash
# Prints the folder of the pinned Claude Code and its ACP adapter in hh's cache, fetching and verifying them the
# first time. The adapter is under Apache-2.0. Claude Code and its SDK are Anthropic's, under Anthropic's own terms.
#
#   tools/fetch-claude.sh [--cached]
source "$(dirname "$0")/agent-lib.sh"

sdk=0.3.341
declare -A sha256=(
  [x64]=560349daa467195230024651fed27787e5b6a27e92fc7773e45547000bee1d2d
  [arm64]=8df28c3fcaf3126292d313b026a77805280bb712ea495d5b399ddbbb7c51ad29
)

library() { take "$1" "$2" . "node_modules/${1%@*}"; }

fill() {
  take @agentclientprotocol/claude-agent-acp@0.117.1 \
    4ae9853711ba487a5576740b28cfe5087ab21325cc473fbfa31212d57479c302 . adapter
  take "@anthropic-ai/claude-agent-sdk-linux-$cpu@$sdk" "${sha256[$cpu]}" . code
  library "@anthropic-ai/claude-agent-sdk@$sdk" e05987035f3a12cf20f45f82e7dcbae2cc79d92fd57c49b1fc10d148a040a13a
  library @agentclientprotocol/sdk@2.14.0 df1a6ee9a57da2f95e9f8887cfbab0a7df6a864b1f4f4a25cd980991b0e68292
  library diff@9.0.0 b898bf23c95594607576e25ddd4013f1d51ed0e862aaf0732815830c87b3b58f
  library zod@4.6.7 84efd155bed93270286e793fc951be270b536cbd5b0eeb111f0fa3967201d698
  # With each prompt the adapter would start a second Claude Code, only to learn who is logged in. Nobody is.
  replace adapter/dist/v1/acp-agent.js '^ *void this.authStatus.probe();$' ''
}

provide claude "" "$@"
