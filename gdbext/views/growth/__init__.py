"""leak-diff and leak-watch."""
