# Every target sets up what it needs. Only make and Python 3.14 or later must be there.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
# The PC without internet that `make wheels` is for.
SYSTEM := windows
FOR_PYTHON := 3.15

# Without cached bytecode, each command that a test starts would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint plugin wheels

demo: .venv/base-installed
	$(BIN)/rail-gis demo

test: .venv/dev-installed
	$(BIN)/python tools/qgis_python.py
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/bandit --quiet --recursive qgis_plugin

plugin: .venv/plugin-installed
	$(BIN)/python -m tools.build_plugin

wheels: .venv/plugin-installed
	$(BIN)/python -m tools.offline_wheels --system $(SYSTEM) --python $(FOR_PYTHON) $(if $(TRAINING),--training)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/plugin-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[plugin]'
	touch $@ .venv/base-installed

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps 'orthority==0.7.*'
	touch $@ .venv/base-installed .venv/plugin-installed
