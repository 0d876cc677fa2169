# docs/testing.md says what each target does.
GDBEXT_CACHE ?= $(HOME)/.cache/gdbext
export GDBEXT_CACHE
TOOLS := $(GDBEXT_CACHE)/venv/bin
KERNEL := gdbext/heap/kernel
PREFIX ?= /usr/local
# RHEL 8 has no python3 unless someone has installed it.
PYTHON ?= $(shell command -v python3 || echo /usr/libexec/platform-python)

.PHONY: all install uninstall demo bundle targets ready quick test lint docs damage interruptions servers slurm-churn wrong-profiles known-bugs bench test-slurm-24.11 condor-real aarch64 clean

all: $(KERNEL)/libscan.so

$(KERNEL)/libscan.so: $(wildcard $(KERNEL)/*.[ch])
	CC="$(CC)" $(PYTHON) $(KERNEL)/compiling.py

# Without a compiler it goes on, and the heap commands use the kernel's Python twin.
install: uninstall
	-@$(MAKE) -s all
	umask 022 && mkdir -p "$(PREFIX)/bin" "$(PREFIX)/lib/gdbext" "$(PREFIX)/share/man/man1"
	cp -r gdbext LICENSE "$(PREFIX)/lib/gdbext"
	$(PYTHON) -m compileall -q "$(PREFIX)/lib/gdbext"
	chmod -R a+rX "$(PREFIX)/lib/gdbext"
	install -m 644 docs/gdbext.1 "$(PREFIX)/share/man/man1"
	printf '%s\n' '#!$(PYTHON)' 'import sys' 'sys.path.insert(0, "$(abspath $(PREFIX))/lib/gdbext")' \
		'from gdbext.cli.main import main' 'sys.exit(main())' > "$(PREFIX)/bin/gdbext"
	chmod 755 "$(PREFIX)/bin/gdbext"

uninstall:
	rm -rf "$(PREFIX)/bin/gdbext" "$(PREFIX)/lib/gdbext" "$(PREFIX)/share/man/man1/gdbext.1"

demo:
	@.ci/setup demo
	@$(MAKE) -s all
	@$(MAKE) -s -C targets ../build/targets/slurm-14.03.5/slurmctld
	@targets/demo

bundle:
	@.ci/setup bundle
	$(TOOLS)/python .ci/bundle/make.py dist/gdbext

targets:
	@$(MAKE) -s -j$$(nproc) -C targets

ready:
	@.ci/setup test
	@$(MAKE) -s all targets

test: ready
	$(TOOLS)/pytest -q -n auto --dist loadfile $(PYTEST)

QUICK := tests/unit tests/structure tests/contract/test_interface.py tests/commands/slurm/test_leak_walk.py
quick: ready
	GDBEXT_TEST_GDBS=system $(TOOLS)/pytest -q -n auto $(QUICK) $(PYTEST)

lint:
	@.ci/setup lint
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	$(TOOLS)/mypy

docs:
	@.ci/setup lint
	$(TOOLS)/python -m tests.docs.regenerate

# DAMAGE gives the number of cores and the first seed, as in `make damage DAMAGE="1 417"`.
damage: ready
	$(TOOLS)/python -m tests.damage $(DAMAGE)

# TRIALS is the number for each kind of command, and may go on to name kinds, as in TRIALS="50 attach trace-risk".
interruptions: ready
	$(TOOLS)/python -m tests.safety $(TRIALS)

# RUNS is the number for each server, and may go on to name servers, as in RUNS="5 redis".
servers: ready
	@.ci/setup servers
	$(TOOLS)/python -m tests.real.servers $(RUNS)
	$(TOOLS)/pytest -q tests/real/stalled_servers.py

# MINUTES is how long the cluster is kept busy, and may go on with "stripped" for Debian's controller. SLURM_PREFIX chooses another build.
slurm-churn: ready
	$(TOOLS)/python -m tests.real.churned_cluster $(MINUTES)

wrong-profiles: ready
	$(TOOLS)/python -m tests.real.wrong_profiles

# SLURM_GIT is a clone of Slurm with its tags, as in `make known-bugs SLURM_GIT=../slurm`.
known-bugs:
	@.ci/setup lint
	$(TOOLS)/python -m tests.real.known_bugs_history $(SLURM_GIT)

# BENCH names the benchmarks to run, as in `make bench BENCH=jobs`.
bench: ready
	$(TOOLS)/python -m tests.bench $(BENCH)

test-slurm-24.11: ready
	@.ci/setup slurm-source
	.ci/build-debian-slurm $(GDBEXT_CACHE)/slurm-24.11
	SLURM_PREFIX=$(GDBEXT_CACHE)/slurm-24.11 $(TOOLS)/pytest -q $(PYTEST) \
		$(patsubst %,tests/real/test_slurm_%.py,views options absent_files churn rules show diag stalls daemons)

# It needs user namespaces to run the daemons in.
condor-real: ready
	$(TOOLS)/pytest -q -s tests/real/test_schedd.py tests/real/schedd.py $(PYTEST)

# Each GUEST is a page size and a release of Debian. The first run builds a kernel.
aarch64: ready
	@.ci/setup aarch64
	GUEST="64k bookworm" $(TOOLS)/pytest -q tests/aarch64/test_guest.py tests/aarch64/wider.py $(PYTEST)
	GUEST="4k trixie" $(TOOLS)/pytest -q tests/aarch64/test_guest.py $(PYTEST)

clean:
	rm -rf build dist $(KERNEL)/libscan*.so
