# Each target installs what it needs into .venv/ and .tools/. Tests that lack a compiler are skipped: .ci/run has all.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
PIP := .venv/bin/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo demo-cliff demo-service demo-timing quick test lint

demo: .venv/.kernelbot
	@examples/fortran/demo

demo-cliff: .venv/.kernelbot
	@examples/cliff/demo

demo-timing: .venv/.kernelbot
	@examples/timing/demo

demo-service: .venv/.dev
	@.venv/bin/python examples/service/demo.py

quick: .venv/.dev
	.venv/bin/pytest --numprocesses auto --dist worksteal -q -m 'not needs and not server and not slow' $(PYTEST_FLAGS)

test: .venv/.dev
	scripts/install-github-schemas
	.venv/bin/pytest --numprocesses auto --dist worksteal $(PYTEST_FLAGS)

lint: .venv/.dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/.kernelbot: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/.dev: .venv/.kernelbot
	$(PIP) 'pip>=25.1'
	$(PIP) --editable '.[service]' --group dev
	@touch $@
