# shellcheck shell=bash
# Builds images and loads them into the lab.
. "$STATE/env"
. "$LAB/$LAB_BACKEND/backend.sh"
PATH=$STATE/bin:$PATH:/usr/sbin

# image TARGET DOCKERFILE INPUT...: the tag is a hash of the inputs, so an unchanged image restarts no pod.
image() {
  local name
  name=localhost/poolwarden/$1:$(find "${@:2}" -name __pycache__ -prune -o -type f -print0 |
    LC_ALL=C sort -z | xargs -0 sha256sum | digest)
  if ! has_image "$name"; then
    say "building $name"
    load_image "$name" "$1" "$2" >"$STATE/log/build-$1.log" 2>&1 &
    wait $! || { tail -n 30 "$STATE/log/build-$1.log" >&2; fail "could not build $name"; }
  fi
  echo "LAB_${1^^}_IMAGE=$name"
}
