# Each target installs what it needs into .venv/ and .tools/. Tests that lack a compiler are skipped: .ci/run has all.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
PIP := .venv/bin/python -m pip install --quiet --disable-pip-version-check
# The other folders start servers, or whole comparisons with their builds.
QUICK_TESTS := $(addprefix tests/,binary cli compare explain isa launches manual model report source stored timing \
  builds/test_logs.py builds/test_secrets.py onboard/test_drafts.py pipeline/test_next_jobs.py test_collection.py)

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
	.venv/bin/pytest --numprocesses auto --dist worksteal -q -m 'not needs' $(QUICK_TESTS) $(PYTEST_FLAGS)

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
