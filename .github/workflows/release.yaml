name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade test builds the last release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo env "PATH=$PATH" make test test-long

  publish:
    needs: test
    runs-on: ubuntu-24.04
    # The engine is compiled for arm64 under emulation.
    timeout-minutes: 120
    permissions:
      contents: write
      packages: write
      # cosign signs as this workflow, so there is no key to keep.
      id-token: write
    env:
      TAG: ${{ github.ref_name }}
      PLATFORM: linux/amd64,linux/arm64
      REGISTRY_HOST: ${{ vars.REGISTRY_HOST }}
    steps:
      - name: Name the images after the repository
        run: echo "REGISTRY=${REGISTRY_HOST:?is not among the variables of this repository}/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: docker/setup-qemu-action@v3
      - run: make dist
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY_HOST }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - run: make publish
      - run: gh release create "$TAG" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --title "poolwarden $TAG" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
