#!/usr/bin/env bash
# Runs each fuzz test, one after another: scripts/fuzz.sh [TIME [PATTERN]], by default for 10m each.
set -euo pipefail
cd "$(dirname "$0")/.."
git grep -oE '^func Fuzz[A-Za-z]+' -- '*_test.go' | grep -E "${2:-.}" | while IFS=: read -r file declaration; do
  go test "./$(dirname "$file")" -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "${1:-10m}"
done
