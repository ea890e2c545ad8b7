PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-all test-cuda lint setup constraints

demo: setup
	$(BIN)/evo-export run --data digits --out runs/digits

test: setup
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow and not cuda"

test-all: setup
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

test-cuda: .venv/installed
	$(BIN)/python -m pytest -m cuda

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

setup: .venv/installed
	$(BIN)/evo-export doctor --install

# An environment of another Python is made anew, since `venv` would leave it with the old interpreter.
.venv/installed: pyproject.toml constraints.txt .python-version
	test -e $(BIN)/$(notdir $(PYTHON)) || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

# After an upgrade that the tests have passed.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt
