# Each target installs what it needs into .venv, so Python 3.11+ and make are enough.
PYTHON ?= python3
SEED ?= 0
BIN = $(CURDIR)/.venv/bin

.PHONY: example test lint bench worlds gpu wheel

example: .venv/core
	.venv/bin/jaxmix coins examples/saxony.csv --k 2

test: .venv/dev
	.venv/bin/pytest -n 2

lint: .venv/dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# For example, make bench CASES="coins/hard dice"
bench: .venv/bench
	.venv/bin/python -m bench $(CASES)

# Judge the fits on random designs, for example make worlds SEED=7 CASES="coins dice/sets"
worlds: .venv/core
	.venv/bin/python -m bench.worlds $(SEED) $(CASES)

# On a machine with JAX for CUDA: time the GPU beside the CPU, and check that they agree.
gpu:
	$(PYTHON) -m bench.gpu

# Build the wheel into dist/, install it outside the checkout, and run the example there.
wheel: .venv/core
	rm -f dist/jaxmix-*.whl
	.venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	away=$$(mktemp -d) && trap 'rm -r "$$away"' EXIT && export PYTHONPATH="$$away" && \
	.venv/bin/python -m pip install --quiet --no-deps --target "$$away" dist/jaxmix-*.whl && \
	cd "$$away" && test -f jaxmix/py.typed && \
	"$(BIN)/python" -c 'from jaxmix import *' && \
	"$(BIN)/python" bin/jaxmix coins "$(CURDIR)/examples/saxony.csv" --k 2 --plot fit.png

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/dev .venv/bench: .venv/%: .venv/core
	.venv/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
