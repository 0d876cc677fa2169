"""Bytes as C data."""
