"""What Slurm tells the crash and hang analyses."""
