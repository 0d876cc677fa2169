"""Errors, problems, units, the console and stored formats."""
