PYTHON ?= python3
TESTS ?= tests
BIN := .venv/bin
INSTALLED := .venv/installed

# The top-level folders must never be importable by their own names.
export PYTHONSAFEPATH := 1

.PHONY: install demo test test-all test-windows lint docs bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/vlmconvert build smolvlm-256m -o output/smolvlm-256m --checks quality
	$(BIN)/vlmconvert run output/smolvlm-256m --image docs/house.png --prompt "What colour is the roof of the house?"

test: $(INSTALLED)
	$(BIN)/pytest -n 2 -m 'not slow and not wine' $(TESTS)

test-all: $(INSTALLED)
	$(BIN)/pytest -n 2 -m 'not wine' $(TESTS)

test-windows: $(INSTALLED)
	$(BIN)/pytest -m wine

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py

bench: $(INSTALLED)
	PYTHONPATH=. $(BIN)/python -m benchmarks
