"""What every Slurm daemon links."""
