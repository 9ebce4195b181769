PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: run test lint docs lock

run: .venv/.base
	$(BIN)/lightloom run

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/python docs/generate.py
	$(BIN)/mkdocs build

# PyTorch stays out of the lock file and of `test`, since its usual build brings gigabytes of CUDA.
lock:
	uv pip compile --universal --python-version 3.11 --no-header --no-annotate \
		$(addprefix --extra=,cluster dev devices docs parquet train verify) \
		pyproject.toml --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.docs: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[docs]'
	touch $@ .venv/.base

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[cluster,dev,devices,parquet,train,verify]'
	touch $@ .venv/.base
