"""`slurm-guard`."""
