PYTHON ?= python3
# Tests mostly wait on servers, so more workers than cores pays; each may start a control plane.
WORKERS ?= 4

BIN := .venv/bin
BASE := .venv/.base-installed
DEV := .venv/.dev-installed
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock
PYTEST := $(BIN)/pytest -n $(WORKERS) -ra

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' Makefile

.PHONY: demo
demo: $(BASE) ## Work through a folder of files with local workers
	$(BIN)/jobtide demo

.PHONY: test
test: $(DEV) ## Run the tests, except those that need a slow server
	$(PYTEST) --dist worksteal -m "not slow" $(ARGS)

# By file, so that each slow server starts once.
.PHONY: test-slow
test-slow: $(DEV) ## Run only the tests that need a slow server
	$(PYTEST) --dist loadfile -m slow $(ARGS)

.PHONY: test-all
test-all: test test-slow ## Run every test

.PHONY: e2e
e2e: $(DEV) ## Run the image and the chart on a real node; needs root, on Debian or Ubuntu
	tests/e2e/run $(ARGS)

.PHONY: simulation
simulation: $(DEV) ## Check the promises under thousands of seeded faults; ARGS=--help lists options
	$(BIN)/python -m tests.fault_simulation $(ARGS)

.PHONY: matrix
matrix: $(DEV) ## Check `exact` against workers that misbehave; ARGS="--seeds 50" plays more
	$(BIN)/python -m tests.tools.simulate.matrix $(ARGS)

.PHONY: bench
bench: $(DEV) ## Measure speed and cost against their targets; ARGS=--help lists the options
	$(BIN)/python -m bench $(ARGS)

.PHONY: parity
parity: $(DEV) ## Compare each trigger with another operator's; ARGS=--help lists the options
	$(BIN)/python -m tests.scalers.parity $(ARGS)

.PHONY: soak
soak: $(DEV) ## Churn for 20 minutes, and fail if memory, tasks or sockets grow
	$(BIN)/python -m bench.soak $(ARGS)

.PHONY: lint
lint: $(DEV) ## Check style, types and the import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.PHONY: docs
docs: $(DEV) ## Regenerate the reference pages that come from the source
	$(BIN)/python -m docs.generate

.PHONY: manifests
manifests: $(DEV) ## Regenerate the chart's CRDs and schema, and the manifests in deploy/
	$(BIN)/python -m deploy.generate

.PHONY: lock
lock: | $(BIN)/uv ## Update requirements.lock; ARGS=--upgrade also moves existing pins
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "jobtide needs Python 3.11 or later, which '$(PYTHON)' is not." \
			"Name one, as in: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; exit 1; }
	if [ -x $(BIN)/python ]; then $(BIN)/python -m ensurepip --default-pip; \
		else $(PYTHON) -m venv .venv; fi

$(BIN)/uv: | $(BIN)/pip
	$(INSTALL) uv

$(BASE): pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

$(DEV): pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) -e '.[dev]'
	@touch $@ $(BASE)
