name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_TERM_COLOR: always
  # Clippy's lints and the API listings depend on the compiler's version.
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests compare with the first release.
      - name: Make room for NVIDIA's releases
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --target x86_64-pc-windows-msvc
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  # The real Visual Studio, which Wine cannot stand in for. No developer prompt is opened: finding
  # cl.exe without one is part of what is tested.
  windows:
    runs-on: ${{ matrix.image }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        image: [windows-2022, windows-2025]
    defaults:
      run:
        shell: pwsh
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests compare with the first release.
      - run: rustup toolchain install $env:RUSTUP_TOOLCHAIN --profile minimal --component clippy
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.image }}
      - run: cargo xtask demo
      - run: cargo xtask lint clippy --strict
      - run: cargo xtask test
