"""The facts and the decoder of each processor."""
