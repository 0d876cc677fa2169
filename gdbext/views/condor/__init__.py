"""condor-check."""
