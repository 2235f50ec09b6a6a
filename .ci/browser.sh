#!/usr/bin/env bash
# Drives the console's page in Chromium. It needs Debian's `chromium` and `chromium-driver`.
# With SCREENSHOTS set to an absolute path, it saves a picture of each page there.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v chromedriver >/dev/null || { echo "chromedriver is missing: install chromium and chromium-driver"; exit 1; }
[ -z "${SCREENSHOTS:-}" ] || mkdir -p "$SCREENSHOTS"
cargo test --quiet --workspace --test console -- --ignored browser::
