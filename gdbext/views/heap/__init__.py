"""What the memory commands show."""
