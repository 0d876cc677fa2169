"""What the memory commands show. Each module has a `show` that adds to a report."""
