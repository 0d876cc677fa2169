"""What each block is."""
