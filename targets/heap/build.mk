HEAP := $(OUT)/heap
PLANTED := heap/planted.c heap/faults.c heap/containers.c
HEAP_FLAGS_32 := -m32
HEAP_FLAGS_stripped := -s
HEAP_FLAGS_static := -static
HEAP_FLAGS_exported := -s -rdynamic
HEAP_FLAGS_exported-32 := -s -rdynamic -m32
HEAP_FLAGS_exported-old := -s -rdynamic -D_GLIBCXX_USE_CXX11_ABI=0
PROGRAMS += $(foreach build,64 32 stripped static,$(HEAP)/$(build)/planted)
PROGRAMS += $(foreach build,64 stripped exported exported-32 exported-old,$(HEAP)/$(build)/objects)
PROGRAMS += $(HEAP)/crowd $(HEAP)/sharing

$(HEAP)/%/planted: $(PLANTED) heap/planted.h sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(HEAP_FLAGS_$*) -I. -o $@ $(PLANTED) $(LIBC)

$(HEAP)/%/objects: heap/objects.cpp sample.h
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(HEAP_FLAGS_$*) -I. -o $@ $<

$(HEAP)/crowd $(HEAP)/sharing: $(HEAP)/%: heap/%.c sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -I. -o $@ $<
