"""One command on many nodes, and their results folded by cause."""
