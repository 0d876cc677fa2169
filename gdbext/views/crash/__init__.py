"""crash-explain."""
