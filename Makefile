PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_OPTIONS := --quiet --disable-pip-version-check
WITH_TOOLS := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pip
INCREMENTAL := --no-build-isolation --config-settings=build-dir=$(VENV)/build
NATIVE_SOURCES := CMakeLists.txt declops/native/flags.txt $(shell find declops/native -name '*.[ch]')

.PHONY: demo test build examples lint docs bench wheel wheels check-wheels sanitize clean

demo: build
	@$(BIN)/python examples/tour.py

test: build $(VENV)/with-test
	$(BIN)/python -m pytest -q -n auto

build: $(VENV)/built

examples: build $(VENV)/with-examples $(VENV)/with-dask

lint: build $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: build $(VENV)/with-docs
	$(BIN)/declops docs
	$(BIN)/mkdocs build --strict --quiet
	@echo "The site is in site/. For search, serve it: $(BIN)/mkdocs serve"

# make bench GROUP=elementwise
bench: build $(VENV)/with-bench
	@$(BIN)/python -m pip install $(PIP_OPTIONS) --no-deps openvino  # so without its telemetry
	$(BIN)/python -m benchmarks $(GROUP)

# For this machine alone.
wheel: build
	$(WITH_TOOLS) wheel $(PIP_OPTIONS) $(INCREMENTAL) --no-deps --wheel-dir dist .

# make wheels SYSTEMS="linux windows"
wheels:
	wheels/build.sh $(SYSTEMS)

# make check-wheels SYSTEMS=windows ALSO="python my_checks.py"
check-wheels:
	ALSO="$(ALSO)" wheels/check.sh $(SYSTEMS)

# make sanitize ALSO="python my_checks.py"
sanitize: build $(VENV)/with-test
	tests/native/sanitize.sh $(BIN)/python $(ALSO)

clean:
	rm -rf $(VENV) build dist site

# The build tools stay in the environment, so that a rebuild compiles only what has changed.
$(VENV)/tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install $(PIP_OPTIONS) \
		"scikit-build-core>=0.11" "cffi>=2.1" "numpy>=2.1" "cmake>=3.26" ninja
	@touch $@

INSTALL = $(WITH_TOOLS) install $(PIP_OPTIONS) $(INCREMENTAL) --editable

$(VENV)/built: $(VENV)/tools $(NATIVE_SOURCES)
	@echo "Compiling the kernels; the first time takes a few minutes."
	$(INSTALL) .
	@$(BIN)/python -m compileall -q declops
	@touch $@

$(VENV)/with-%: $(VENV)/tools | $(VENV)/built
	$(INSTALL) ".[$*]"
	@touch $@
