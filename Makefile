PYTHON ?= python3
OLDEST_PYTHON ?= python3.14
NEWEST_PYTHON ?= python3.15
ONE_IN ?= 8
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-long test-bounds lint docs benchmark

demo: .venv/package
	$(BIN)/logitkit fit examples/loans.csv default

test: .venv/group-test
	$(BIN)/pytest -q -m 'not long' --numprocesses auto --maxprocesses 4

test-long: .venv/group-test
	$(BIN)/pytest -q -m long

# A share of the tests at each end of the declared versions: the lowest of all, and the highest.
test-bounds: .venv/group-bounds
	$(BIN)/uv pip compile --quiet --python $(OLDEST_PYTHON) --resolution lowest-direct --no-deps --all-extras \
		pyproject.toml > .venv/lowest.txt
	$(call test_share,lowest,$(OLDEST_PYTHON),--constraint .venv/lowest.txt)
	$(call test_share,highest,$(NEWEST_PYTHON))

define test_share
$(BIN)/uv venv --quiet --clear --python $(2) .venv/$(1)
$(BIN)/uv pip install --quiet --python .venv/$(1) --editable . --group test $(3)
.venv/$(1)/bin/pytest -q -m 'not long' --numprocesses auto --maxprocesses 4 --one-in $(ONE_IN)
endef

docs: .venv/group-docs
	$(BIN)/mkdocs build --strict

lint: .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get their best BLAS kernels.
benchmark: .venv/group-benchmark .venv/peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

.venv/peers: pyproject.toml
	$(OLDEST_PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet --group peers
	touch $@

.venv/package: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/group-%: .venv/package
	$(INSTALL) --group $*
	touch $@
