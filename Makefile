PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: demo test lint benchmark verify lock

demo: .venv/has-package
	$(BIN)/coalscope demo -o coalscope-demo

test: .venv/has-dev
	$(BIN)/python -m pytest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks $(ONLY)

verify: .venv/has-dev
	$(BIN)/python -m verification $(ONLY)

lock:  # needs uv
	uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@ .venv/has-package
