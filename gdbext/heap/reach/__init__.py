"""Which blocks the roots lead to."""
