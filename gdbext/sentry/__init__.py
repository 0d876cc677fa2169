"""Staying beside a daemon, and keeping the evidence when it goes wrong."""
