# The second build of each stands for a package upgrade.
GROWTH := $(OUT)/growth
PROGRAMS += $(foreach build,64 32 upgraded,$(GROWTH)/$(build)/subject)
GROWTH_FLAGS_32 := -m32
GROWTH_FLAGS_upgraded := -O0 -DUPGRADED

$(GROWTH)/%/libparked.so: growth/parked.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(GROWTH_FLAGS_$*) -shared -fPIC -o $@ $<

$(GROWTH)/%/subject: growth/subject.c sample.h $(GROWTH)/%/libparked.so
	$(CC) $(CFLAGS) $(GROWTH_FLAGS_$*) -I. -o $@ $< -L$(@D) -lparked -Wl,-rpath,'$$ORIGIN'

.PRECIOUS: $(GROWTH)/%/libparked.so

PROGRAMS += $(GROWTH)/stopwatch.so $(GROWTH)/bare_copy

$(GROWTH)/stopwatch.so: growth/stopwatch.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $<

$(GROWTH)/bare_copy: growth/bare_copy.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $<
