PYTHON ?= python3
VENV ?= .venv
SITE ?= site
BIN := $(VENV)/bin
# Most modules of the dependencies are never imported, so their bytecode is left to the first use.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

# The public corpora, if they lie beside the checkout. Tests that need them skip when this is empty.
export CRFKIT_DATA ?= $(abspath $(wildcard ../shared/data))

.PHONY: demo test lint docs bench

demo: $(VENV)/has-crfkit
	$(BIN)/crfkit demo

# Work stealing keeps neighbouring tests in one worker, so that two seldom compile the same kernel at once.
test: $(VENV)/has-tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-tools
	$(BIN)/mkdocs build --strict --site-dir $(SITE)

bench: $(VENV)/has-tools
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-crfkit: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/has-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/has-crfkit
