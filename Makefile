# Each target sets up .venv itself.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test lint bench format kernels

demo: .venv/has-examples kernels
	$(BIN)/python examples/demo.py

test: lint kernels
	$(BIN)/pytest

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench kernels
	$(BIN)/python -m benchmarks $(ARGS)

format: .venv/has-test
	$(BIN)/ruff format .
	$(BIN)/clang-format -i csrc/*/* tests/shim/*.h

# Installing builds them too. This catches later edits.
kernels:
	$(MAKE) -s -C csrc -j$(shell getconf _NPROCESSORS_ONLN)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/has-%: setup.cfg | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[$*]"
	touch $@
