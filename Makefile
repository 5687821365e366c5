# Every target sets up what it needs. PYTHON=... picks the interpreter.

PYTHON ?= $(shell sh .ci/find-python)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup test lint format demo journeys constraints clean

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable . --group dev
	touch $@

test: $(READY)
	$(BIN)/pytest -n auto -q

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

demo: $(READY)
	$(BIN)/python examples/demo.py

journeys: $(READY)
	$(BIN)/pytest -n auto -q -m 'namespaces or install'

constraints:
	echo uv | $(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 \
		--no-header --no-annotate --group dev --output-file constraints.txt pyproject.toml -

clean:
	rm -rf .venv* build dist .hypothesis .*_cache
