PYTHON ?= python3
VENV := .venv
LOCK := requirements.lock
TESTER := dev
CORES := auto
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint $(LOCK) --editable
COMPILE := uv pip compile pyproject.toml --quiet --python-version 3.11 --no-annotate \
	--custom-compile-command 'make lock'

.PHONY: demo test test-lowest lint docs benchmark verify figures lock

demo: $(VENV)/has-package
	$(BIN)/coalscope demo -o coalscope-demo

test: $(VENV)/has-$(TESTER)
	$(BIN)/python -m pytest --numprocesses $(CORES) --dist loadfile $(ONLY)

# At the floors in pyproject.toml, on Python 3.11. Old libraries may warn about each other.
test-lowest:
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/numba $(MAKE) test VENV=.venv-lowest TESTER=test \
		LOCK=requirements-lowest.lock ONLY="-W default::DeprecationWarning $(ONLY)"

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
	$(COMPILE) --universal --all-extras --output-file requirements.lock
	$(COMPILE) --extra test --resolution lowest-direct --only-binary :all: --upgrade \
		--output-file requirements-lowest.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml $(LOCK) | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/has-%: pyproject.toml $(LOCK) | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@ $(VENV)/has-package
