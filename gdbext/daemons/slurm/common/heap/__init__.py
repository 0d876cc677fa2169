"""What Slurm tells the heap analysis."""
