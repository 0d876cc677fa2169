"""The adapter: with command registration, the only code that imports gdb. Gaps of old gdb end here."""
