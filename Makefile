PYTHON ?= python3
PORT ?= 8000
# The newest Python for which every locked package has a wheel. uv finds or downloads it, unless given its path.
NEWEST := 3.14
NEWEST_PYTHON ?= $(NEWEST)
BIN := .venv/bin
PIP := -m pip --quiet --disable-pip-version-check
UV := .venvs/uv/bin/uv

# Modules are compiled when first imported, which halves the install, so Python must be free to keep them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-postgres test-newest test-lowest warm warm-newest warm-lowest lint lock client-types image image-demo

demo: .venv/.runtime
	$(BIN)/treegraft demo --port $(PORT) $(ARGS)

# The container image is built by Docker if its engine is running, and otherwise by buildah.
ENGINE ?= $(shell docker info >/dev/null 2>&1 && echo docker || echo buildah)
IMAGE ?= treegraft
image:
	$(ENGINE) build $(if $(filter docker,$(ENGINE)),,--format docker) --tag $(IMAGE) .

image-demo: image
	@if [ $(ENGINE) = buildah ]; then \
		container=$$(buildah from --pull-never $(IMAGE)) && trap 'buildah rm $$container >/dev/null' EXIT && \
		buildah run $$container -- treegraft demo --once --port 0; \
	else $(ENGINE) run --rm $(IMAGE) demo --once --port 0; fi

# Tests that need PostgreSQL or Chromium are skipped, and listed, if it is not installed.
# There is one process more than two cores can run, since many tests wait for a server.
PYTEST := -m pytest -n 3 --dist loadfile --no-loadscope-reorder
test: warm
	$(BIN)/python $(PYTEST) -m 'not slow' $(ARGS)

test-slow: warm
	$(BIN)/python $(PYTEST) -m slow $(ARGS)

test-postgres: warm
	$(BIN)/python $(PYTEST) --postgres tests/app $(ARGS)

# The tests that lean most on the libraries: readers, solvers, both databases, HTTP and the command line.
QUICK := tests/app/cli/test_commands.py tests/app/formats tests/app/platform/test_logs.py tests/app/web/test_http.py \
	tests/app/web/test_openapi.py tests/app/resources/exports/test_exports.py tests/client/test_classifier.py \
	tests/core/methods/cdv/test_solvers.py tests/promises
test-newest test-lowest: test-%: warm-%
	.venvs/$*/bin/python -m pytest -o cache_dir=.venvs/$*/pytest $(QUICK) $(ARGS)

# Compiles the loops once, which every process of the tests would otherwise do at the same time.
WARM := -c 'from core import warm; warm.warm_serving(); warm.warm_training()'
warm: .venv/.dev
	$(BIN)/python $(WARM)

warm-newest warm-lowest: warm-%: .venvs/%/.installed
	.venvs/$*/bin/python $(WARM)

# Two versions of numba on one Python would overwrite each other's machine code.
test-lowest warm-lowest: export NUMBA_CACHE_DIR := $(CURDIR)/.venvs/lowest/numba

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run this after changing a request or an answer of the service.
client-types: .venv/.dev
	$(BIN)/python -m tests.client.generate_types

# The files hold versions and hashes but no address, so they work behind any mirror.
# lowest.txt has the lowest versions of the service's own dependencies, and whichever tools go with them.
RESOLVE := $(UV) pip compile --quiet --universal --python-version 3.11
COMPILE := $(RESOLVE) --generate-hashes --custom-compile-command "make lock"
lock: $(UV)
	$(COMPILE) pyproject.toml --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml --constraint requirements/dev.txt --no-annotate -o requirements/runtime.txt
	$(COMPILE) --group build --constraint requirements/dev.txt --no-annotate -o requirements/build.txt
	$(COMPILE) --group installer --no-annotate -o requirements/installer.txt
	$(RESOLVE) pyproject.toml --resolution lowest-direct > .venvs/lowest.txt
	$(COMPILE) pyproject.toml --group dev --constraint .venvs/lowest.txt --no-annotate -o requirements/lowest.txt

$(BIN)/python .venvs/uv/bin/python: %/bin/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Treegraft needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $*

# The demo needs only pip, and follows its settings.
.venv/.runtime: requirements/runtime.txt requirements/build.txt | $(BIN)/python
	@echo "Installing into .venv, which takes a minute or two"
	$(BIN)/python $(PIP) install --no-compile --require-hashes -r $< -r requirements/build.txt
	$(BIN)/python $(PIP) install --no-deps --no-build-isolation --editable .
	touch $@

# The tests' environments are filled by uv, which is much faster and shares packages among them.
$(UV): requirements/installer.txt | .venvs/uv/bin/python
	.venvs/uv/bin/python $(PIP) install --require-hashes -r $<
	touch $@

define install
$(UV) pip install --quiet --python $(@D) --require-hashes -r $<
$(UV) pip install --quiet --python $(@D) --no-deps --no-build-isolation --editable .
touch $@
endef

.venv/.dev: requirements/dev.txt | $(BIN)/python $(UV)
	$(install)

.venvs/conda/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venvs/conda --channel conda-forge python=$(NEWEST)

.venvs/newest/.installed: requirements/dev.txt | $(UV) $(filter .venvs/%,$(NEWEST_PYTHON))
	$(UV) venv --quiet --clear --python $(NEWEST_PYTHON) $(@D)
	$(install)

# The lowest versions have no wheels for later Pythons.
.venvs/lowest/.installed: requirements/lowest.txt | $(UV)
	$(UV) venv --quiet --clear --python 3.11 $(@D)
	$(install)
