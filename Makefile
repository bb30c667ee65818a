PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: demo test lint docs benchmark verify figures lock

demo: $(VENV)/has-package
	$(BIN)/coalscope demo -o coalscope-demo

test: $(VENV)/has-dev
	$(BIN)/python -m pytest $(ONLY)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/has-benchmark
	$(BIN)/python -m benchmarks $(ONLY)

verify: $(VENV)/has-dev
	$(BIN)/python -m verification $(ONLY)

figures: $(VENV)/has-benchmark $(VENV)/has-dev
	$(BIN)/python -m benchmarks --write
	$(BIN)/python -m verification --write

lock:  # needs uv
	uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/has-%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@ $(VENV)/has-package
