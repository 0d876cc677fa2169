"""Who allocates."""
