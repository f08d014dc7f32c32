PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test check format reference screenshots bench lock

demo: $(READY)
	$(BIN)/pipedeck demo

# Many tests start processes. Where Python is set to keep no bytecode, each would compile the source anew.
test: $(READY)
	$(BIN)/python -m compileall -q console core store
	$(BIN)/pytest -n auto --dist worksteal

check: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

reference: $(READY)
	$(BIN)/python -m docs.write_reference

screenshots: $(READY)
	$(BIN)/python -m docs.screenshots

bench: $(READY)
	$(BIN)/python -m benchmarks

lock: $(READY)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml --output-file requirements-dev.txt

$(READY): requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@
