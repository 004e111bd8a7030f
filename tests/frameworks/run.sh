#!/usr/bin/env bash
# `make test-frameworks`: real torch, TRL, verl and TensorBoard, in an environment of their own.
set -euo pipefail
cd "$(dirname "$0")/../.."
make PYTHON="${PYTHON:-python3}" --silent .venv/installed  # The server runs from the usual environment.
venv=.venv-frameworks
[ -d $venv ] || "${PYTHON:-python3}" -m venv $venv
$venv/bin/pip install --quiet --no-warn-conflicts --editable . --requirement tests/frameworks/requirements.txt
# verl asks for a transformers too old for TRL's other dependencies. The parts tested here load no model.
$venv/bin/pip install --quiet --no-deps verl==0.9.1
$venv/bin/pytest --confcutdir=tests/frameworks tests/frameworks/test_*.py "$@"
