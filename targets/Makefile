# Sample daemons with switchable faults. Each folder's build.mk adds its programs to PROGRAMS.
OUT := ../build/targets
CFLAGS := -O2 -g -Wall -Wextra -pthread
CXXFLAGS := $(CFLAGS)
PROGRAMS :=

.PHONY: all
all:

include $(wildcard */build.mk)

all: $(PROGRAMS)
