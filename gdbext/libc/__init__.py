"""glibc's locks, thread descriptors and allocator entry points."""
