"""The hot loops of the heap analysis: `scan.c`, and its twin in Python for a machine with no compiler."""
