"""The launcher: finds the target, runs gdb on it, and passes the exit code on."""
