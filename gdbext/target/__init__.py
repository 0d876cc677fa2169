"""One stopped process, and what we ask of a debugger."""
