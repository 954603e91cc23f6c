PYTHON ?= python3
BIN := .venv/bin
SEEDS ?= 0:500
# Engine tests spend much of their time waiting, so four workers suit even two cores.
WORKERS := --numprocesses 4 --dist loadgroup
PYTEST := $(BIN)/pytest $(WORKERS)
# The main engine tests, and the quick tests of the code that each dependency serves.
FLOOR_TESTS := tests/up/test_ownership.py tests/policies/test_engine.py tests/policies/test_pack.py \
	tests/test_pulumi_sdk.py tests/resources/test_provider_fields.py tests/aws/test_unknown_fields.py \
	tests/cli/test_output.py tests/model/test_image_ref.py tests/pipeline/test_deploy.py \
	tests/registry/test_registries.py
COMPILE := $(BIN)/uv pip compile --universal --python-version 3.11 --system-certs --quiet --no-header --no-annotate

.PHONY: setup demo test test-slow test-floors histories check bench compare lock

setup: .venv/installed
	@$(BIN)/python -m steady_ecs_sandbox.engine

.venv/installed: requirements-dev.txt
.venv-floors/installed: requirements-floors.txt
# The floors' one run imports only a small part of what pip would compile.
.venv-floors/installed: INSTALL_OPTIONS := --no-compile
.venv/installed .venv-floors/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-deps $(INSTALL_OPTIONS) --requirement $(filter %.txt,$^)
	$(@D)/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

demo: setup
	$(BIN)/python examples/demo/demo.py

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow $(TESTS)

test-floors: .venv-floors/installed
	@.venv-floors/bin/python -m steady_ecs_sandbox.engine
	.venv-floors/bin/pytest $(WORKERS) -m "not slow" $(FLOOR_TESTS)

histories: setup
	STEADY_ECS_SEEDS=$(SEEDS) $(BIN)/pytest --numprocesses 2 tests/rollout/test_promises.py -k random_history

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks

compare: setup
	$(BIN)/python -m benchmarks.ownership

lock: .venv/installed
	$(COMPILE) pyproject.toml --all-extras --group dev --output-file requirements-dev.txt
	sed -n '/^dependencies/,/^\[dependency-groups/s/.*"\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml \
		| $(COMPILE) pyproject.toml --all-extras --group test --constraints - --output-file requirements-floors.txt
	@# The GitHub Action builds and runs the command with the versions that the tests use.
	sed -n 's/^requires = \[\(.*\)\]/\1/p' cli/pyproject.toml | grep -o '"[^"]*"' | tr -d '"' \
		| $(COMPILE) cli/pyproject.toml - --refresh-package steady-ecs --constraints requirements-dev.txt \
		--generate-hashes --output-file action/requirements.txt
