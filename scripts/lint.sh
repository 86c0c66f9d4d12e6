#!/usr/bin/env bash
# Every static check: style, types, layers, protos and the freshness of their stubs.
set -euo pipefail
cd "$(dirname "$0")/.."
uv run ruff check
uv run ruff format --check
uv run mypy
uv run lint-imports
uv run --group checks buf lint
uv run scripts/generate_stubs.py --check
