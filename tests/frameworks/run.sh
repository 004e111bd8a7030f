#!/usr/bin/env bash
# `make test-frameworks`: the SDK against real torch, in an environment of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
venv=.venv-frameworks
[ -d $venv ] || "${PYTHON:-python3}" -m venv $venv
$venv/bin/pip install --quiet --editable . torch pytest pytest-timeout
$venv/bin/pytest --confcutdir=tests/frameworks tests/frameworks/test_*.py "$@"
