"""slurm-check: what must hold between the controller's records whenever no writer is inside."""
