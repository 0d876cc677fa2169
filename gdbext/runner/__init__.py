"""One command on one target, in another gdb."""
