"""The slurm-* commands that show the controller's state."""
