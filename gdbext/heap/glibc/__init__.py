"""glibc's arenas and chunks, walked into a table of blocks."""
