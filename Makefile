# Each target sets up what it needs in .venv. Pass options as in: make run ARGS="--port 9000"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# An x86 CPU lists sse2. Without AVX2 it needs another build of polars.
OLD_CPU := $(shell grep -qsw sse2 /proc/cpuinfo && ! grep -qsw avx2 /proc/cpuinfo && echo yes)
INSTALL_PROJECT := $(INSTALL) $(if $(OLD_CPU),"polars[rtcompat]") -e

.PHONY: run test test-arm lint bench constraints

run: $(VENV)/.has-service
	$(BIN)/stumpery serve $(ARGS)

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

# The engine's tests on emulated ARM CPUs. ARGS names fewer tests.
test-arm: $(VENV)/.has-dev
	PYTHON=$(BIN)/python .ci/test-arm $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Pins what pyproject.toml newly asks for. ARGS=--upgrade moves the other pins too.
constraints: $(VENV)/.has-pip
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --all-extras --python-version 3.11 \
		--no-annotate --custom-compile-command "make constraints" -o constraints.txt $(ARGS)

$(VENV)/.has-pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || \
		{ echo "Stumpery needs Python 3.11 to 3.14. Name one: make PYTHON=python3.13"; exit 1; }
	@$(PYTHON) -c 'import os, sys; sys.exit(sys.platform == "darwin" and os.uname()[4] == "x86_64")' || \
		{ echo "numba has no build for Intel Macs. Use docker compose up, or an arm64 Python."; exit 1; }
	@echo "Setting up $(VENV), which takes a minute or two the first time."
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.has-service: pyproject.toml constraints.txt $(VENV)/.has-pip
	$(INSTALL_PROJECT) .
	@touch $@

$(VENV)/.has-dev $(VENV)/.has-bench: $(VENV)/.has-%: pyproject.toml constraints.txt $(VENV)/.has-pip
	$(INSTALL_PROJECT) ".[$*]"
	@touch $@ $(VENV)/.has-service
