name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {kubernetes: "1.34", postgresql: "18", family: ipv4}
          - {kubernetes: "1.34", postgresql: "18", family: ipv6}
          - {kubernetes: "1.30", postgresql: "14", family: ipv4}
    env:
      K8S_VERSION: ${{ matrix.kubernetes }}
      PG_VERSION: ${{ matrix.postgresql }}
      LAB_IP_FAMILY: ${{ matrix.family }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade test builds the last release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo --preserve-env=K8S_VERSION,PG_VERSION,LAB_IP_FAMILY env "PATH=$PATH" make test test-long
