#!/usr/bin/env bash
# For the specs: prints the path of the oldest git that hh supports, or of the newest that it is tested with,
# fetching it from conda-forge into hh's cache the first time.
#
#   tools/fetch-git.sh oldest|newest
source "$(dirname "$0")/lib.sh"

case $* in
  oldest) version=2.30.2 ;;
  newest) version=2.56.0 ;;
  *) bad_usage ;;
esac
folder=$cache/git-$version

fetch() { [[ -x $folder/bin/git ]] || from_conda_forge "$folder" "git=$version"; }
locked "git-$version" fetch
echo "$folder/bin/git"
