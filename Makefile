GDBEXT_CACHE ?= $(HOME)/.cache/gdbext
export GDBEXT_CACHE
TOOLS := $(GDBEXT_CACHE)/venv/bin

.PHONY: all targets test lint bench clean

all:

include $(wildcard .ci/*.mk)

targets:
	@$(MAKE) -s -j$$(nproc) -C targets

test:
	@.ci/setup test
	@$(MAKE) -s all targets
	$(TOOLS)/pytest -q -n auto --dist loadfile $(PYTEST)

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

clean:
	rm -rf build dist
