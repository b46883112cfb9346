PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
SLOW := slow or faults or browser or install

.PHONY: serve install test test-slow test-all lint

serve: .venv/.runs
	@exec $(BIN)/gametrics serve

install: .venv/.tests

test: .venv/.tests
	$(BIN)/pytest --numprocesses 2 -m "not ($(SLOW))"

test-slow: .venv/.tests
	$(BIN)/pytest --numprocesses 2 -m "$(SLOW)"

test-all: test test-slow

lint: .venv/.tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runs: pyproject.toml constraints.txt package-lock.json | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/.tests: pyproject.toml constraints.txt package-lock.json | $(BIN)/pip
	$(PIP) --editable ".[dev]"
	@touch .venv/.runs $@
