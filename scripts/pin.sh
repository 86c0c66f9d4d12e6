#!/usr/bin/env bash
# Rewrites requirements.txt, the versions that CI and the image use. --upgrade takes the newest.
set -euo pipefail
cd "$(dirname "$0")/.."
uv export --quiet --group checks --no-hashes --no-header --no-annotate --no-emit-project \
    --output-file requirements.txt "$@"
