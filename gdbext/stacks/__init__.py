"""Named frames, and what they hold."""
