# Each target sets up what it needs in .venv. Pass options as in: make run ARGS="--port 9000"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test lint bench constraints

run: $(VENV)/.has-service
	$(BIN)/stumpery serve $(ARGS)

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest $(ARGS)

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
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Stumpery needs Python 3.11 or newer. Name one: make PYTHON=python3.13"; exit 1; }
	@echo "Setting up $(VENV), which takes a minute or two the first time."
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.has-service: pyproject.toml constraints.txt $(VENV)/.has-pip
	$(INSTALL) -e .
	@touch $@

$(VENV)/.has-dev $(VENV)/.has-bench: $(VENV)/.has-%: pyproject.toml constraints.txt $(VENV)/.has-pip
	$(INSTALL) -e ".[$*]"
	@touch $@ $(VENV)/.has-service
