#!/usr/bin/env bash
# Builds the command line, fits two regimes to the Nile's yearly flow, and shows when each held.
set -euo pipefail
cd "$(dirname "$0")/.."
rapidhmm() { cargo run --profile quick --locked --package rapidhmm-cli -- "$@"; }

rapidhmm fit examples/nile.csv --states 2 -o target/nile.json
CARGO_TERM_QUIET=true rapidhmm decode target/nile.json examples/nile.csv --segments
