# Modules for the real SEG, which supplies the Globus functions when it loads one.
SEG := $(OUT)/seg
SEG_MODULES := $(SEG)/dwarf/libglobus_seg_lsf.so $(SEG)/stripped/libglobus_seg_lsf.so \
	$(SEG)/stripped/libglobus_seg_fork.so $(SEG)/strange/libglobus_seg_lsf.so
PROGRAMS += $(SEG_MODULES)

$(SEG)/stripped/%: SEG_FLAGS += -s
$(SEG)/strange/%: SEG_FLAGS += -s -DSTRANGE
$(SEG)/%_fork.so: SEG_FLAGS += -DFORK

$(SEG)/%.so: seg/module.c sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SEG_FLAGS) -I. -shared -fPIC -o $@ $<

PROGRAMS += $(SEG)/private_etc.so

$(SEG)/private_etc.so: seg/private_etc.c sample.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -I. -shared -fPIC -o $@ $< -ldl
