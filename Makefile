GDBEXT_CACHE ?= $(HOME)/.cache/gdbext
export GDBEXT_CACHE
TOOLS := $(GDBEXT_CACHE)/venv/bin
REAL_SLURM_TESTS := tests/slurm/test_real_controller.py tests/slurm/test_check_churn.py

.PHONY: all demo test-slurm-24.11 bundle docs targets test lint bench damage clean

all:

include $(wildcard .ci/*.mk)

targets:
	@$(MAKE) -s -j$$(nproc) -C targets

demo:
	@.ci/setup demo
	@$(MAKE) -s all
	@$(MAKE) -s -C targets ../build/targets/slurm-14.03.5/slurmctld
	@targets/demo

test:
	@.ci/setup test
	@$(MAKE) -s all targets
	$(TOOLS)/pytest -q -n auto --dist loadfile $(PYTEST)

# The tests of the real controller again, on the Slurm of Debian 13's source package.
test-slurm-24.11:
	@.ci/setup test
	@$(MAKE) -s all targets
	.ci/build-debian-slurm $(GDBEXT_CACHE)/slurm-24.11
	SLURM_PREFIX=$(GDBEXT_CACHE)/slurm-24.11 $(TOOLS)/pytest -q $(REAL_SLURM_TESTS) $(PYTEST)

bundle:
	@.ci/setup lint
	$(TOOLS)/python .ci/bundle/make.py dist/gdbext

# Rewrites the generated pages and the examples' output.
docs:
	@.ci/setup test
	@$(MAKE) -s all targets
	$(TOOLS)/python -m tests.docs.regenerate

lint:
	@.ci/setup lint
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	$(TOOLS)/mypy

# BENCH names the benchmarks to run, as in `make bench BENCH=jobs`.
bench:
	@.ci/setup test
	@$(MAKE) -s all targets
	$(TOOLS)/python -m tests.bench $(BENCH)

# DAMAGE gives the number of cores and the first seed, as in `make damage DAMAGE="1 417"`.
damage:
	@.ci/setup test
	@$(MAKE) -s all targets
	$(TOOLS)/python -m tests.damage $(DAMAGE)

clean:
	rm -rf build dist
