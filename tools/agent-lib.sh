# shellcheck shell=bash
# What the scripts that put an agent together from npm packages share.
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

case $(uname -m) in
  x86_64) cpu=x64 ;;
  aarch64) cpu=arm64 ;;
  *) die "This agent has no build for $(uname -m)." ;;
esac

# take PACKAGE@VERSION SHA256 PATH TARGET: links a pinned package's file or folder, so that it takes no more space.
take() {
  local package
  package=$("$root/tools/fetch-npm.sh" "$1" "$2")
  mkdir -p "$(dirname "$4")"
  cp --recursive --link --no-target-directory "$package/$3" "$4"
}

# replace FILE PATTERN TEXT: in a copy, since sed makes a new file. It fails if no line has the pattern.
replace() {
  LC_ALL=C grep --quiet --text -- "$2" "$1" || die "${1##*/} is not as ${0##*/} expects."
  LC_ALL=C sed --in-place "s/$2/$3/" "$1"
}

# The folder gets its name only once it is whole, so being there is proof enough.
assemble() (
  [[ ! -d $1 ]] || return 0
  rm -rf "$1.part"
  mkdir -p "$1.part"
  cd "$1.part"
  fill
  mv "$1.part" "$1"
)

# provide NAME PATH [--cached]: prints that path in the folder which the script's `fill` makes, the first time.
# The folder is named after the script's text, so a new pin gets a new one.
provide() {
  local folder
  folder=$cache/$1-$cpu-$(sha256sum <"$0" | head -c 12)
  case ${*:3} in
    --cached) [[ -d $folder ]] || die "$1 has not been fetched yet." ;;
    '') [[ -d $folder ]] || locked "$1" assemble "$folder" ;;
    *) bad_usage ;;
  esac
  echo "$folder${2:+/$2}"
}
