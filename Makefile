PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo
READY := $(VENV)/.ready

.PHONY: setup demo test lint docs bench constraints

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/casesplit analyze 8 162 --time 2214 2222
	$(BIN)/casesplit analyze src/casesplit/examples/pfizer-subgroups.csv
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/casesplit init $(DEMO)/trial.toml --template trial
	$(BIN)/casesplit run $(DEMO)/trial.toml --cut 2030-06-01 --folder $(DEMO)/looks
	$(BIN)/casesplit run $(DEMO)/trial.toml --cut 2030-06-01 --folder $(DEMO)/looks --stop "Efficacy"
	$(BIN)/casesplit verify $(DEMO)/looks

test: $(READY)
	$(BIN)/python -m pytest -q -n auto --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python tools/limits.py
	$(BIN)/python tools/synonyms.py
	$(BIN)/python tools/examples.py
	$(BIN)/zensical build --clean

bench: $(READY)
	$(BIN)/python -m bench $(JOBS)

constraints:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt
