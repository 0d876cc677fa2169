"""Writing a core in one pause, and unpacking stored ones."""
