.PHONY: condor-real

# Compares condor-check with condor_q on Debian 13's schedd. Needs apt-get, and user namespaces to run it.
condor-real: all
	@.ci/setup test
	@.ci/unpack-debian $(GDBEXT_CACHE)/condor-root trixie --with-dependencies condor base-files dash coreutils
	$(TOOLS)/pytest -q -s tests/condor/real_schedd.py
