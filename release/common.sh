# shellcheck shell=bash disable=SC2034
# The names in a release. The Makefile sets the variables that these scripts read.
. "$(dirname "${BASH_SOURCE[0]}")/../tests/lab/common.sh"
say() { echo "release: $*" >&2; }
cd "$CHECKOUT"
[[ ${REGISTRY:?is set by make} =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$ ]] ||
  fail "REGISTRY must be a host and a path in lower case, such as registry.example.com/poolwarden"

CHART=charts/poolwarden
TARGETS=(operator pooler)
IFS=", " read -ra PLATFORMS <<<"${PLATFORM:?is set by make}"
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
MANIFEST=poolwarden-$VERSION.yaml
PACKAGED_CHART=poolwarden-$VERSION.tgz

# tag_of operator|pooler
tag_of() {
  local key=image
  [ "$1" = operator ] || key=poolerImage
  sed -n "/^$key:/,/tag:/s/ *tag: //p" $CHART/values.yaml
}

chart_field() { sed -n "s/^$1: //p" $CHART/Chart.yaml; }

# image_of TARGET
image_of() { echo "$REGISTRY/$1:$(tag_of "$1")"; }

# stem_of TARGET PLATFORM: the path of an image's archive and of its bill of materials, less the ending.
stem_of() { echo "$DIST/poolwarden-$1-$(tag_of "$1")-${2//\//-}"; }

# use_tools FOLDER PACKAGE...
use_tools() {
  conda_install "$CACHE/$1" "${@:2}"
  PATH=$CACHE/$1/bin:$PATH
}

# build_image TARGET PLATFORM
build_image() {
  # shellcheck disable=SC2086
  BUILDAH_LAYERS=true "$BUILDER" build $BUILD_FLAGS --platform "$2" --target "$1" --tag "$(image_of "$1")" .
}

need_builder() { command -v "$BUILDER" >/dev/null || fail "$BUILDER is not installed. Set BUILDER to docker, podman or buildah"; }

check_versions() {
  local found
  for found in "$(tag_of operator)" "$(chart_field version)" "$(chart_field appVersion)"; do
    [ "$found" = "$VERSION" ] ||
      fail "pyproject.toml has version $VERSION, and the chart has $found. Set its version, appVersion and image.tag"
  done
  [ "${TAG:-v$VERSION}" = "v$VERSION" ] || fail "the tag $TAG is not v$VERSION, the version in pyproject.toml"
}
