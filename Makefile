PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-frameworks constraints

demo: .venv/installed
	$(BIN)/rollscope demo

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real torch and real trainers, in an environment of their own: gigabytes, so outside CI.
test-frameworks:
	PYTHON=$(PYTHON) bash tests/frameworks/run.sh

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Rollscope needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv, once. It takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Pins what .venv holds now.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt
