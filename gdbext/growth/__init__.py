"""How a daemon changes over time: snapshots, differences, trends, and the code that allocates."""
