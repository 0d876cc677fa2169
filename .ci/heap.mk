# The heap kernel. It links to nothing, so the same file works on any x86-64 Linux.
KERNEL := gdbext/heap/kernel

all: $(KERNEL)/libscan.so

$(KERNEL)/libscan.so: $(wildcard $(KERNEL)/*.[ch])
	CC="$(CC)" python3 $(KERNEL)/compiling.py
