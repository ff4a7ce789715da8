PYTHON ?= python3
PEERS_PYTHON ?= python3.14
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint benchmark

demo: .venv/package
	$(BIN)/logitkit fit examples/loans.csv default

test: .venv/group-test
	$(BIN)/pytest -q

lint: .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get their best BLAS kernels.
benchmark: .venv/group-benchmark .venv/peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

.venv/peers: pyproject.toml
	$(PEERS_PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet --group peers
	touch $@

.venv/package: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/group-%: .venv/package
	$(INSTALL) --group $*
	touch $@
