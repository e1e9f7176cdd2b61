# Each target builds the environment that it needs, so Python 3.11+ and make are enough.
PYTHON ?= python3

.PHONY: example test lint bench

example: .venv/ready
	.venv/bin/jaxmix coins examples/saxony.csv --k 2

test: .venv-dev/ready
	.venv-dev/bin/pytest -n 2

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

# For example, make bench CASES="coins/hard dice"
bench: .venv-bench/ready
	.venv-bench/bin/python -m bench $(CASES)

.venv-dev/ready: EXTRAS = [dev]
.venv-bench/ready: EXTRAS = [bench]
%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@
