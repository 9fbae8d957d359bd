PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
C_SOURCES := $(wildcard pijit/hook/*.[ch] guards/*.[ch] backend/runtime/*.[ch] backend/targets/llvm/loading/*.c)

.PHONY: demo test lint benchmarks generated corpus clean

demo: $(VENV)/installed
	$(BIN)/python examples/heat.py

test: $(VENV)/installed
	$(BIN)/python -m pytest -q --numprocesses auto --dist worksteal

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: $(VENV)/installed
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.whole_programs

generated: $(VENV)/installed
	$(BIN)/python -m tests.generator 2000

corpus: $(VENV)/installed
	$(BIN)/python -m tests.corpus --share 0.5

$(VENV)/installed: pyproject.toml setup.py $(C_SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[test,lint,corpus]'
	touch $@

clean:
	rm -rf $(VENV) build dist *.egg-info pijit/hook/*.so guards/*.so backend/runtime/*.so backend/targets/llvm/loading/*.so
