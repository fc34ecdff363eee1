PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
# As pip does for an installation that is not editable.
COMPILE := $(BIN)/python -m compileall -q haizead client

.PHONY: run test test-slow lint

run: .venv/.installed
	@echo "In another terminal, in this directory:"
	@echo "  . $(BIN)/activate"
	@echo "  haizea request --vms 2 --duration 1m --start +10s"
	@echo "  haizea list"
	@echo "Ctrl-C stops the daemon."
	@echo
	@$(BIN)/haizead serve --config etc/haizea.yaml --state .state $(ARGS)

test: .venv/.installed-$(EXTRAS)
	$(BIN)/pytest --numprocesses=3 --dist=loadfile -m 'not slow' $(ARGS)

test-slow: .venv/.installed-$(EXTRAS)
	$(BIN)/pytest --numprocesses=auto --timeout=3600 -m slow $(ARGS)

lint: .venv/.installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Haizea needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@$(COMPILE)
	@touch $@

.venv/.installed-$(EXTRAS): setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	@$(COMPILE)
	@touch $@ .venv/.installed
