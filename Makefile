PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# The public corpora, if they lie beside the checkout. Tests that need them skip when this is empty.
export CRFKIT_DATA ?= $(abspath $(wildcard ../shared/data))

.PHONY: demo test lint bench

demo: $(VENV)/has-crfkit
	$(BIN)/crfkit demo

test: $(VENV)/has-tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-tools
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/has-crfkit: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

$(VENV)/has-tools: $(VENV)/has-crfkit
	$(INSTALL) '.[dev]'
	touch $@
