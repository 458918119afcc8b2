# shellcheck shell=bash
# Finding and installing programs and packages, for bazelw and .ci/run.

FERRY_CACHE=${FERRY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferry}

say() { echo "ferry: $*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }
die() {
  say "$*"
  exit 1
}

# apt_install PACKAGE...
apt_install() {
  (($#)) || return 0
  have apt-get || die "please install this system's equivalents of the Debian packages: $*"
  local run=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if [ "$(id -u)" != 0 ]; then
    have sudo || die "please run, as root: apt-get install $*"
    run=(sudo "${run[@]}")
  fi
  say "installing with apt-get: $*"
  "${run[@]}" update >&2 || say "apt-get update failed; trying the package lists at hand"
  "${run[@]}" install -y --no-install-recommends "$@" >&2 || die "apt-get could not install: $*"
}

# conda_install PREFIX [OPTION...] SPEC...: fails if there is no conda client, or it cannot install them.
conda_install() {
  local prefix=$1 client
  shift
  for client in micromamba mamba conda; do
    have "$client" || continue
    say "installing $* from conda-forge into $prefix"
    "$client" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 && return 0
    rm -rf "$prefix"
  done
  return 1
}

# download URL FILE
download() {
  have curl || apt_install curl ca-certificates
  curl --fail --location --silent --show-error --output "$2" "$1"
}

# have_header PATH: whether it is under a prefix that the build searches.
have_header() {
  local prefix prefixes
  IFS=: read -ra prefixes <<<"${FERRY_DEPS_PREFIX:-}:/usr/local:/usr"
  for prefix in "${prefixes[@]}"; do
    [ -n "$prefix" ] && [ -e "$prefix/include/$1" ] && return 0
  done
  return 1
}
