# Sample daemons with switchable faults. Each folder's build.mk adds its programs to PROGRAMS.
OUT := ../build/targets
CFLAGS := -O2 -g -Wall -Wextra -pthread
CXXFLAGS := $(CFLAGS)
PROGRAMS :=

# What is built in a folder glibc-VERSION-BITS runs on a glibc that .ci/setup unpacked, through its loader.
GDBEXT_CACHE ?= $(HOME)/.cache/gdbext
libc_bits = $(word 3,$(subst -, ,$(notdir $(@D))))
libc_loader = $(firstword $(shell find $(GDBEXT_CACHE)/glibc-$(word 2,$(subst -, ,$(notdir $(@D)))) \
	-name $(if $(filter 32,$(libc_bits)),ld-linux.so.2,ld-linux-x86-64.so.2) \
	-execdir test -e libc.so.6 \; -print))
$(OUT)/heap/glibc-% $(OUT)/faults/glibc-%: LIBC = -m$(libc_bits) -nodefaultlibs \
	$(addprefix $(dir $(libc_loader)),libpthread.so.0 libc.so.6) $(libc_loader) -lgcc \
	-Wl,--dynamic-linker=$(libc_loader),-rpath=$(dir $(libc_loader))

.PHONY: all
all:

include $(wildcard */build.mk)

all: $(PROGRAMS)
