# Every target sets up what it needs: system packages, a virtual environment and the build.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(abspath $(BIN))/uv
PIP := $(UV) pip install --quiet --python $(BIN)/python
C_FILES := $(shell find src benchmarks tests -name '*.[ch]')
INCLUDE = $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')

# Or each of the tests' many processes compiles what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup test test-arm test-musl demo bench lint format compat soak sanitize coverage wheel clean

setup: $(VENV)/built

test: setup
	$(BIN)/python -m pytest -q -n 4 $(ARGS)

test-arm test-musl: test-%: $(VENV)/created
	UV=$(UV) scripts/test-foreign $* $(ARGS)

demo: setup
	$(PIP) fastapi httptools
	$(BIN)/python -m aioev compare --loops asyncio,aioev --time-limit 60 \
		--url http://127.0.0.1:8741/products/7 --connections 400 --duration 2 \
		uvicorn examples.catalog:app --loop {loop} --port 8741 --log-level warning

bench: setup $(VENV)/benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

lint: setup $(VENV)/benchmarks $(VENV)/linters
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	find src -name '*.c' | xargs -P 2 -I {} $(BIN)/clang-tidy --quiet {} -- -Isrc -isystem $(INCLUDE)
	$(BIN)/mypy
	$(BIN)/mypy --python-version 3.14
	$(BIN)/python -m mypy.stubtest aioev._core --mypy-config-file pyproject.toml

format: $(VENV)/linters
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(C_FILES)

compat: setup
	$(BIN)/python tests/upstream/run.py $(ARGS)

soak: setup
	$(BIN)/python tests/soak $(ARGS)

sanitize coverage: setup
	PYTHON=$(BIN)/python scripts/$@ $(ARGS)

wheel: $(VENV)/created
	$(PIP) auditwheel build patchelf
	PATH="$(abspath $(BIN)):$$PATH" scripts/wheel

clean:
	rm -rf build dist $(VENV) python/*.egg-info python/aioev/*.so

$(VENV)/created:
	scripts/install-packages $(PYTHON)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	touch $@

$(VENV)/built: $(VENV)/created pyproject.toml setup.py $(wildcard tests/requirements*.txt) $(filter src/%,$(C_FILES))
	$(PIP) --editable . --reinstall-package aioev --all-extras --requirement pyproject.toml \
		--requirement tests/requirements.txt
	touch $@

$(VENV)/benchmarks: $(VENV)/created benchmarks/requirements.txt
	$(PIP) --requirement benchmarks/requirements.txt
	touch $@

$(VENV)/linters: $(VENV)/created scripts/linters.txt
	$(PIP) --requirement scripts/linters.txt
	touch $@
