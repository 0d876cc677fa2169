"""The glibc heap: its blocks, who reaches them, and what they are."""
