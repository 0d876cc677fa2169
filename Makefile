GDBEXT_CACHE ?= $(HOME)/.cache/gdbext
export GDBEXT_CACHE
TOOLS := $(GDBEXT_CACHE)/venv/bin

.PHONY: all demo bundle docs targets test lint bench damage clean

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
