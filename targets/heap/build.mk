HEAP := $(OUT)/heap
PLANTED := heap/planted.c heap/faults.c heap/containers.c
HEAP_FLAGS_32 := -m32
HEAP_FLAGS_stripped := -s
HEAP_FLAGS_static := -static
PROGRAMS += $(foreach build,64 32 stripped static,$(HEAP)/$(build)/planted)
PROGRAMS += $(HEAP)/64/objects $(HEAP)/stripped/objects $(HEAP)/crowd

$(HEAP)/%/planted: $(PLANTED) heap/planted.h sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(HEAP_FLAGS_$*) -I. -o $@ $(PLANTED) $(HEAP_LIBC)

$(HEAP)/%/objects: heap/objects.cpp sample.h
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(HEAP_FLAGS_$*) -I. -o $@ $<

$(HEAP)/crowd: heap/crowd.c sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -I. -o $@ $<

# glibc-VERSION-BITS/planted is linked to a glibc that .ci/needs/heap.sh unpacked, and runs through its loader.
GDBEXT_CACHE ?= $(HOME)/.cache/gdbext
heap_bits = $(word 3,$(subst -, ,$(notdir $(@D))))
heap_loader = $(firstword $(shell find $(GDBEXT_CACHE)/glibc-$(word 2,$(subst -, ,$(notdir $(@D)))) \
	-name $(if $(filter 32,$(heap_bits)),ld-linux.so.2,ld-linux-x86-64.so.2) \
	-execdir test -e libc.so.6 \; -print))
$(HEAP)/glibc-%/planted: HEAP_LIBC = -m$(heap_bits) -nodefaultlibs \
	$(addprefix $(dir $(heap_loader)),libpthread.so.0 libc.so.6) $(heap_loader) -lgcc \
	-Wl,--dynamic-linker=$(heap_loader),-rpath=$(dir $(heap_loader))
