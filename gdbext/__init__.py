"""What a batch daemon holds, what it leaked, why it crashed and why it is stuck."""

__version__ = "1.0.0"
