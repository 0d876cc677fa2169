# One source in the two layouts: as C it is 2.5, as C++ 6.1. `strange` has a job list that gdbext does not know.
TORQUE := $(OUT)/torque
TORQUE_SOURCES := torque/server.c torque/attributes.h torque/layout_2_5.h torque/layout_6_1.h sample.h
PROGRAMS += $(foreach build,2.5 6.1 stripped strange,$(TORQUE)/$(build)/pbs_server)

$(TORQUE)/2.5/pbs_server: $(TORQUE_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -gdwarf-4 -I. -o $@ $<

$(TORQUE)/6.1/pbs_server $(TORQUE)/strange/pbs_server: $(TORQUE_SOURCES)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -O1 -gdwarf-4 $(if $(findstring strange,$@),-Dslots=cells) -I. -o $@ -x c++ $<

$(TORQUE)/stripped/pbs_server: $(TORQUE)/2.5/pbs_server
	@mkdir -p $(@D)
	strip -o $@ $<
