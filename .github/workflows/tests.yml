name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --release --locked --workspace --exclude rapidhmm-benchmarks
      - run: python -m pip install ".[test]"
      - run: python -m pytest --quiet

  versions:
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: oldest
            python: "3.11"
            pins: numpy==1.26.0 narwhals==2.0.0 jax==0.5.0
          - name: newest
            python: 3.x
    name: ${{ matrix.name }} versions
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          check-latest: true
      - uses: Swatinem/rust-cache@v2
      - run: scripts/install test ${{ matrix.pins }}
      - run: .venv/bin/python -m pytest --quiet

  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: Swatinem/rust-cache@v2
      - run: scripts/install test
      - run: scripts/lint
