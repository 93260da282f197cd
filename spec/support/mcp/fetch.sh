#!/usr/bin/env bash
# Prints the folder in hh's cache that has MCP's reference servers and SDK, as package-lock.json pins them.
here=$(dirname "$(readlink -f "$0")")
source "$here/../../../tools/lib.sh"

folder=$cache/mcp-$(sha256sum <"$here/package-lock.json" | cut -c 1-12)

fetch() {
  [[ ! -d $folder ]] || return 0
  rm -rf "$folder.part"
  mkdir "$folder.part"
  cp "$here"/package*.json "$folder.part"
  npm ci --prefix "$folder.part" --loglevel=error --ignore-scripts --no-audit --no-fund >&2
  mv "$folder.part" "$folder"
}

[[ -d $folder ]] || locked mcp fetch
echo "$folder"
