PYTHON ?= python3
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin

.PHONY: demo wheel-demo test lint generate bench

demo: .venv/base
	$(BIN)/treewright compile examples
	$(BIN)/python examples/demo.py

test: .venv/dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/black --check --quiet --diff .
	$(BIN)/mypy --strict
	$(BIN)/treewright compile --check generated examples

generate: .venv/base
	$(BIN)/treewright compile generated examples

bench: .venv/bench

# The demo as a user of the newest Python runs it: from a built wheel, with every extra.
wheel-demo: | $(UV)
	.ci/wheel-demo $(UV) 3.15

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

# uv takes the Python version from .python-version.
.venv/base: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear
	$(UV) pip install --quiet --python .venv --editable .
	touch $@

.venv/dev .venv/bench: .venv/base
	$(UV) pip install --quiet --python .venv --editable ".[$(@F)]"
	touch $@
