# shellcheck shell=bash
# What the scripts in this folder share. Messages go to stderr: stdout is for results.
set -euo pipefail

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

# The same rule as hh.util.paths: a relative XDG folder counts as unset.
xdg() { if [[ ${!1:-} == /* ]]; then echo "${!1}"; else echo "$HOME/$2"; fi; }
cache=$(xdg XDG_CACHE_HOME .cache)/hh

say() { printf '%s\n' "$*" >&2; }
die() { say "$*" && exit 1; }
have() { command -v "$1" >/dev/null; }

# A script's opening comment is its help. tools/start leaves --help to hh.
help() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }
bad_usage() { help >&2 && exit 2; }
[[ ${0##*/} == start || ! ${1:-} =~ ^(-h|--help)$ ]] || { help && exit; }

# locked NAME COMMAND…: one at a time for each NAME. The command does not inherit the lock, which
# a daemon of its own would otherwise hold for ever.
locked() {
  mkdir -p "$cache"
  {
    flock --nonblock 9 || { say "Waiting for another process that is preparing $1" && flock 9; }
    "${@:2}" 9>&-
  } 9>"$cache/$1.lock"
}

# Being root, or having a sudo that needs no password or has a terminal to ask on.
can_be_root() { ((EUID == 0)) || { have sudo && { sudo -n true || (: </dev/tty); } 2>/dev/null; }; }

# Runs a command as root, or else prints it for the user to run, and stops.
as_root() {
  can_be_root || die "This needs root. Run, then try again: sudo$(printf ' %q' "$@")"
  if ((EUID == 0)); then "$@"; else sudo -- "$@"; fi
}

# missing_packages LIST…: the packages in tools/packages/LIST that are not installed.
missing_packages() {
  local wanted
  wanted=$(cd "$root/tools/packages" && sed 's/ *#.*//; /^$/d' "$@" | sort -u)
  # A package may stand in for another: Docker's containerd.io provides runc.
  # shellcheck disable=SC2016 # these are dpkg's fields
  dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides}\n' |
    sed -n 's/^installed //p' | tr -s ', ' '\n' | sort -u | comm -13 - <(echo "$wanted")
}

# apt_install PACKAGE…: never removes anything to make room.
apt_install() {
  local log
  say "Installing $*"
  can_be_root || die "This needs root. Run, then try again: sudo apt-get update; sudo apt-get install $*"
  # An unreachable third-party source fails the update, and need not stop the install.
  as_root apt-get -qq update >&2 || true
  log=$(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    --no-install-recommends --no-remove install "$@" 2>&1 </dev/null) && return
  [[ $log != *"Unable to locate package"* ]] || log+=$'\nhh needs Debian 12, Ubuntu 24.04 or a later release.'
  die "$(tail -n 20 <<<"$log")"
}

# ensure_packages LIST…
ensure_packages() {
  local missing
  if ! have apt-get; then
    say "This machine has no apt, so nothing is installed. $root/tools/packages/ lists what is needed ($*)."
    return
  fi
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# build FOLDER [CMAKE OPTION…]: silent when there is nothing to do.
build() {
  local folder=$root/$1 log
  [[ -x $folder/hh ]] || say "Building $1/hh"
  if [[ ! -x $folder/hh || $# -gt 1 ]]; then
    log=$(CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$folder" "${@:2}" 2>&1) || die "$log"
  fi
  log=$(cmake --build "$folder" 2>&1) || die "$log"
}

# from_conda_forge FOLDER PACKAGE…
from_conda_forge() {
  local conda log
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "This needs $2, which Debian lacks. Install micromamba, mamba or conda, and it is fetched."
  say "Installing ${*:2} into $1"
  rm -rf "$1"
  log=$("$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" 2>&1) || die "$log"
}

# Puts Node.js 20 or later, with npm, on PATH. Debian 12's is older, and its npm runs on no other, but can fetch both.
ensure_node() {
  local node npm
  if have npm && (($(node -p 'parseInt(process.versions.node)') >= 20)); then return; fi
  have npm || ensure_packages npm
  node=$("$root/tools/fetch-node.sh")
  npm=$("$root/tools/fetch-npm.sh" npm@10.9.11 3ffefbb855a4fe1789b2bb94b529a3e8cd2f16b2a8b87cdef4c0a3c2085983ff)
  mkdir -p "$cache/bin"
  [[ $cache/bin/node -ef $node ]] || ln -sf "$node" "$cache/bin/node"
  [[ $cache/bin/npm -ef $npm/bin/npm-cli.js ]] || ln -sf "$npm/bin/npm-cli.js" "$cache/bin/npm"
  PATH=$cache/bin:$PATH
}

# All that the specs need.
ensure_test_packages() {
  # The specs need the sshd program, but its package would also open this machine's port 22.
  if have apt-get && [[ $(missing_packages test) == *openssh-server* ]]; then
    say "Creating /etc/ssh/sshd_not_to_be_run, so that installing openssh-server starts no service"
    as_root install -D --mode 644 /dev/null /etc/ssh/sshd_not_to_be_run
  fi
  if have apt-get && [[ $(missing_packages test) == *nginx* ]]; then
    say "Masking nginx.service, so that installing nginx opens no port"
    as_root mkdir -p /etc/systemd/system
    as_root ln -sf /dev/null /etc/systemd/system/nginx.service
  fi
  ensure_packages build run podman test
  ensure_node
}

# Podman, the base image and Goose.
ensure_sandbox() {
  "$root/tools/ensure-podman.sh" --quiet
  "$root/tools/base-image.sh" podman
  "$root/tools/fetch-goose.sh" >/dev/null
}
