"""`doctor`: whether this machine lets gdbext do its work, and the command that fixes each thing."""
