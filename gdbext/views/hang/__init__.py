"""hang-explain."""
