HEAP := $(OUT)/heap
PLANTED := heap/planted.c heap/faults.c heap/containers.c
HEAP_FLAGS_32 := -m32
HEAP_FLAGS_stripped := -s
HEAP_FLAGS_static := -static
PROGRAMS += $(foreach build,64 32 stripped static,$(HEAP)/$(build)/planted)
PROGRAMS += $(HEAP)/64/objects $(HEAP)/stripped/objects $(HEAP)/crowd

$(HEAP)/%/planted: $(PLANTED) heap/planted.h sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(HEAP_FLAGS_$*) -I. -o $@ $(PLANTED) $(LIBC)

$(HEAP)/%/objects: heap/objects.cpp sample.h
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(HEAP_FLAGS_$*) -I. -o $@ $<

$(HEAP)/crowd: heap/crowd.c sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -I. -o $@ $<
