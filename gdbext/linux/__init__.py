"""Live processes and the host: /proc, ptrace, signals, memory and disks."""
