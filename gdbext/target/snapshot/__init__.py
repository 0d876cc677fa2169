"""Copying a running process in one brief pause, without gdb."""
