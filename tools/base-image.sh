#!/usr/bin/env bash
# Builds the image localhost/hh-base from this machine's own Debian or Ubuntu apt sources, so that
# a sandbox needs no image registry. Does nothing if the engine has the image.
#
#   tools/base-image.sh podman|docker|--archive|--arguments
#
#   --archive    import nothing: print the path of the image's files as a tar
#   --arguments  import nothing: print the arguments with which an engine would, one a line
source "$(dirname "$0")/lib.sh"

[[ $* =~ ^(podman|docker|--archive|--arguments)$ ]] || bad_usage
engine=$1
image=localhost/hh-base
archive=$cache/hh-base.tar
# It holds hh's own toolchain, so that preparing it needs no apt.
packages=$(sed -nE 's/^ +"([^"]+)",?$/\1/p' "$root/config/sandbox-tools.json")
arguments=(import --change 'CMD ["/bin/bash"]' --change 'ENV LANG=C.UTF-8'
  --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' "$archive" "$image")

# Prints sources.list lines for the distribution's own archives, in one release.
sources() {
  local origin codename uri suite component release=$1
  # shellcheck disable=SC2016 # these are apt's fields
  apt-get indextargets --format '$(ORIGIN)|$(CODENAME)|$(REPO_URI)|$(RELEASE)|$(COMPONENT)' 'Identifier: Packages' |
    while IFS='|' read -r origin codename uri suite component; do
      [[ $origin =~ ^(Debian|Ubuntu)$ && $codename =~ ^$release(-updates|-security)?$ ]] || continue
      [[ $suite != *-backports && $suite != *-proposed ]] || continue
      # A list of mirrors is a file that the image will not have.
      [[ $uri != mirror+file:* ]] || uri=$(uri=${uri#*:} && grep -m1 -oE '^https?://[^[:space:]]+' "${uri%/}")
      [[ $uri == http* ]] || continue
      echo "deb [signed-by=/usr/share/keyrings/${origin,,}-archive-keyring.gpg] $uri $suite $component"
    done | sort -u
}

build_archive() (
  local release list http_proxy=${http_proxy:-} https_proxy=${https_proxy:-} options
  [[ ! -s $archive ]] || return 0
  { have apt-get && have mmdebstrap; } ||
    die "Building $image needs Debian or Ubuntu with mmdebstrap: run sudo apt-get install mmdebstrap, or name another image."
  # shellcheck source=/dev/null
  release=$(source /etc/os-release && echo "${UBUNTU_CODENAME:-${DEBIAN_CODENAME:-${VERSION_CODENAME:-}}}")
  list=$(sources "$release")
  [[ $list ]] || die "apt knows no Debian or Ubuntu source for '$release': run sudo apt-get update, or name another image."

  # The host's proxy and logins serve the build, and the last hooks take every trace of them out.
  eval "$(apt-config shell http_proxy Acquire::http::Proxy https_proxy Acquire::https::Proxy)"
  export http_proxy https_proxy
  mapfile -t options < <(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)

  # hh, which asks for the arguments, has told its room already.
  [[ $engine == --arguments ]] ||
    say "Building $image from this machine's apt sources ($release); this happens once and takes about a minute"
  trap 'rm -f "$archive.part"' EXIT
  # Without root the build runs as a subordinate uid, which cannot enter the user's own folders.
  cd /
  # shellcheck disable=SC2016 # mmdebstrap gives each hook the new root as $1
  TMPDIR=/var/tmp mmdebstrap --mode=unshare --variant=apt --include="${packages//$'\n'/,}" "${options[@]/#/--aptopt=}" \
    --aptopt='Dir::Etc::netrc "/etc/apt/auth.conf"' --aptopt='Dir::Etc::netrcparts "/etc/apt/auth.conf.d"' \
    --customize-hook='cd "$1/etc" && rm -f apt/apt.conf.d/99mmdebstrap resolv.conf hostname' \
    --customize-hook='sed -i "s|://[^/ ]*@|://|" "$1/etc/apt/sources.list"' \
    "$release" - - <<<"$list" 2>&1 >"$archive.part" | sed -uE '/^I: (chroot|finding|reading|automatically|using|removing|running --)/d; s/^I: /  /' >&2 ||
    die "Could not build $image. Without root it needs a subordinate uid range: run $root/tools/ensure-podman.sh"
  mv "$archive.part" "$archive"
)

exists() { "$engine" image inspect "$image" &>/dev/null; }

provide() {
  local log
  ! exists || return 0
  build_archive
  say "Importing $image into $engine"
  log=$("$engine" "${arguments[@]}" 2>&1) || die "$engine could not import $archive: ${log##*$'\n'}"
}

if [[ $1 == --* ]]; then
  locked hh-base build_archive
  if [[ $1 == --archive ]]; then echo "$archive"; else printf '%s\n' "${arguments[@]}"; fi
  exit
fi
have "$engine" || die "$engine is not installed, or not on PATH."
exists && exit
log=$("$engine" images 2>&1) || die "$engine does not work: ${log##*$'\n'}"
locked hh-base provide
