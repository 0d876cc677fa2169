"""torque-check."""
