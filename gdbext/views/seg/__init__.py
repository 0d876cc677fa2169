"""seg-check."""
