PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/train
	$(BIN)/bidcast demo

test: lint
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/train: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install torch==2.13.0 -e ".[train]"
	touch $@

.venv/dev: .venv/train
	$(BIN)/pip install -e ".[train,dev]"
	touch $@
