"""`hang-explain`."""
