"""`crash-explain`."""
