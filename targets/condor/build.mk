# Stripped like the packaged schedd, which still exports its vtables. `hidden` exports nothing.
# `old` has its attributes in a hash map, and the strings of RHEL 7.
CONDOR := $(OUT)/condor
PROGRAMS += $(CONDOR)/64/condor_schedd $(CONDOR)/32/condor_schedd $(CONDOR)/hidden/condor_schedd $(CONDOR)/old/condor_schedd

$(CONDOR)/schedd%.o: condor/schedd.cpp sample.h
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -O1 -g0 -m$* -I. -c -o $@ $<

$(CONDOR)/64/condor_schedd: $(CONDOR)/schedd64.o
	@mkdir -p $(@D)
	$(CXX) -s -rdynamic -o $@ $<

$(CONDOR)/32/condor_schedd: $(CONDOR)/schedd32.o
	@mkdir -p $(@D)
	$(CXX) -m32 -s -rdynamic -o $@ $<

$(CONDOR)/old/condor_schedd: condor/schedd.cpp sample.h
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -O1 -g0 -DHASHED_ATTRIBUTES -D_GLIBCXX_USE_CXX11_ABI=0 -I. -s -rdynamic -o $@ $<

$(CONDOR)/hidden/condor_schedd: $(CONDOR)/schedd64.o
	@mkdir -p $(@D)
	$(CXX) -s -o $@ $<
