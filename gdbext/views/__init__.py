"""Typed results into a Report. Only here are keys and words chosen."""
