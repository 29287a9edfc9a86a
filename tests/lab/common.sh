# shellcheck shell=bash disable=SC2034
# Places and helpers that the lab's commands share.
set -euo pipefail

LAB=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CHECKOUT=$(cd "$LAB/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/poolwarden
# PostgreSQL runs as nobody, who cannot enter a home folder. One fixed place also lets any checkout find the lab.
SHARED=/var/cache/poolwarden-lab
STATE=$SHARED/state
# Emulation needs every deadline to be this many times as long.
: "${LAB_SLOWDOWN:=1}"

say() { echo "lab: $*" >&2; }
fail() { say "$@"; exit 1; }
need_root() { [ "$EUID" = 0 ] || fail "this needs root, to enter network namespaces: run it under sudo"; }
digest() { sha256sum | cut -c-12; }

# One command changes the lab at a time. A daemon must close descriptor 9, or it would keep the lock.
lock() {
  need_root
  umask 022
  mkdir -p "$SHARED"
  exec 9>"$SHARED/lock"
  flock 9
}

# retry SECONDS COMMAND...
retry() {
  local deadline=$((SECONDS + $1 * LAB_SLOWDOWN))
  shift
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || { "$@" || fail "gave up on: $* (logs are in $STATE/log)"; return; }
    sleep 0.2
  done
}

# conda_install FOLDER PACKAGE...
conda_install() {
  local folder=$1
  shift
  [ "$(cat "$folder/.packages" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || fail "install micromamba, which fetches $* from conda-forge"
  say "installing $*"
  rm -rf "$folder"
  micromamba create --yes --quiet --root-prefix "$CACHE/mamba" --prefix "$folder" \
    --override-channels --channel conda-forge "$@" >&2
  echo "$*" >"$folder/.packages"
}

# apt_install COMMAND_OR_FILE=PACKAGE...
apt_install() {
  local pair missing=()
  for pair; do
    [ -e "${pair%=*}" ] || command -v "${pair%=*}" >/dev/null || missing+=("${pair#*=}")
  done
  [ ${#missing[@]} != 0 ] || return 0
  command -v apt-get >/dev/null || fail "install your system's equivalents of Debian's ${missing[*]}"
  say "installing ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
