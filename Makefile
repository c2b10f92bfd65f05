# The newest Python that runs. Name another with `make PYTHON=python3.12 VENV=.venv312 test`.
PYTHON ?= $(shell for python in python3.14 python3.13 python3.12 python3.11 python3; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test quick lint bench

demo: $(VENV)/.base
	$(BIN)/python launch.py --config=configs/demo.py

test: $(VENV)/.dev
	$(BIN)/pytest -n 2

quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 -m "not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/pip install --quiet --group bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.base: pyproject.toml
	$(if $(PYTHON),,$(error Python 3.11 or later is needed; name one with PYTHON=))
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

# bob.measure is a test oracle. It pins NumPy below 2, but runs on NumPy 2.
$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install --quiet --editable ".[torch,onnx,recognition,sweep]" --group dev
	$(BIN)/pip install --quiet --no-deps bob.measure==6.1.1
	touch $@
