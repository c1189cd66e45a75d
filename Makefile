# Each target makes the environment that it needs. PYTHON must be 3.11 or newer.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
READY := .venv/ready

.PHONY: demo test lint install-check benchmarks reference pins

demo: $(READY)
	$(BIN)/python -m propagule demo

test: $(READY)
	$(BIN)/python -m pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-check:
	$(PYTHON) .ci/check_install.py

benchmarks: $(READY)
	$(BIN)/python -m benchmarks

# Rewrites docs/commands.md from the commands' settings.
reference: $(READY)
	$(BIN)/python docs/make_commands.py

# Needs uv.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -q -o requirements.txt

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps -e .
	$(BIN)/python -c "open('$@', 'w').close()"
